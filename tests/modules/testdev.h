/* SPDX-License-Identifier: GPL-2.0 */
/*
 * ib_testdev: an InfiniBand device for tests, which fails on command.
 */
#ifndef TESTDEV_H
#define TESTDEV_H

#include <linux/irq_work.h>
#include <linux/mutex.h>
#include <linux/spinlock.h>
#include <rdma/ib_verbs.h>

#define TD_FIRST_QPN	0x12340

struct td_device {
	struct ib_device ibdev;
	/* Keeps the listed QPs alive for a send. Taken before any td_qp.lock. */
	spinlock_t wire_lock;
	/* Protects the fields below, and keeps the listed QPs alive. */
	struct mutex qps_lock;
	struct list_head qps;
	u32 next_qpn;
	/* The handler that the core gives to every QP but an XRC target. */
	void (*core_qp_handler)(struct ib_event *event, void *context);
};

struct td_cq {
	struct ib_cq ibcq;
	struct irq_work interrupt;
	/* Protects the fields below. Nests inside td_qp.lock. */
	spinlock_t lock;
	struct list_head entries;
	bool armed;
};

struct td_qp {
	struct ib_qp ibqp;
	/* Changed under both td_device.qps_lock and td_device.wire_lock. */
	struct list_head node;
	/* Under td_device.qps_lock. */
	bool refuse_destroy;
	enum ib_sig_type sq_sig_type;
	/* Protects the fields below. */
	spinlock_t lock;
	struct ib_qp_attr attr;
	struct list_head receives;
	bool refuse_queries;
	bool last_wqe_reported;
};

struct td_ah {
	struct ib_ah ibah;
	struct rdma_ah_attr attr;
};

/* A completion. A posted receive is one that has yet to reach its CQ. */
struct td_entry {
	struct list_head node;
	struct ib_wc wc;
	struct ib_sge buffer;
};

#define to_td_device(p)	container_of(p, struct td_device, ibdev)
#define to_td_cq(p)	container_of(p, struct td_cq, ibcq)
#define to_td_qp(p)	container_of(p, struct td_qp, ibqp)
#define to_td_ah(p)	container_of(p, struct td_ah, ibah)

static inline u16 td_port_lid(u32 port)
{
	return port;
}

static inline bool td_is_datagram(const struct td_qp *qp)
{
	enum ib_qp_type type = qp->ibqp.qp_type;

	return type == IB_QPT_SMI || type == IB_QPT_GSI || type == IB_QPT_UD;
}

/* control.c */
void td_control_start(struct td_device *td);
void td_control_stop(void);

/* cq.c */
extern const struct ib_device_ops td_cq_ops;
struct td_entry *td_entry_alloc(struct td_qp *qp, u64 wr_id, gfp_t gfp);
void td_entries_free(struct list_head *entries);
void td_cq_add(struct ib_cq *ibcq, struct td_entry *entry);
void td_cq_add_and_interrupt(struct ib_cq *ibcq, struct list_head *entries);
void td_cq_forget(struct ib_cq *ibcq, struct td_qp *qp);

/* device.c */
void td_port_gid(u32 port, union ib_gid *gid);
int td_put_context(struct sk_buff *msg, const char *tag, u32 value);

/* inject.c: the caller keeps the QP alive. */
void td_raise_qp_event(struct td_qp *qp, enum ib_event_type type);
int td_inject_qp_event(struct td_qp *qp, u32 type);
int td_inject_cq_event(struct td_qp *qp);
int td_inject_srq_event(struct td_qp *qp);
int td_inject_completions(struct td_qp *qp, u32 status, u32 flushes);
int td_inject_port_event(struct td_device *td, u32 type);

/* post.c */
extern const struct ib_device_ops td_post_ops;
void td_flush_receives(struct td_qp *qp);

/* qp.c */
extern const struct ib_device_ops td_qp_ops;
struct td_qp *td_qp_find(struct td_device *td, u32 qpn);
void td_qp_break(struct td_qp *qp);
void td_qp_fail_send(struct td_qp *qp);

/* storm.c */
long td_storm(struct td_device *td, u32 count);

/* ulp.c */
enum td_ulp_kind { TD_ULP_RC, TD_ULP_SRQ, TD_ULP_XRC, TD_ULP_UD };

int td_ulp_create(struct td_device *td, enum td_ulp_kind kind);
int td_ulp_modify(u32 qpn, enum ib_qp_state state);
int td_ulp_drain(u32 qpn);
int td_ulp_destroy(u32 qpn);
void td_ulp_destroy_all(void);

/* wire.c */
void td_transmit(struct td_qp *from, const struct ib_ud_wr *wr);

/*
 * The only way to an XRC target with the shared event handler. The core
 * exports it for uverbs, but declares it in a private header.
 */
struct ib_qp *ib_create_qp_user(struct ib_device *dev, struct ib_pd *pd,
				struct ib_qp_init_attr *attr,
				struct uverbs_attr_bundle *uattrs,
				struct ib_uqp_object *uobj, const char *caller);

#endif
