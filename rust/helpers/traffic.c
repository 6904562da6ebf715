// SPDX-License-Identifier: GPL-2.0

#include <linux/cdev.h>
#include <linux/sched.h>
#include <linux/semaphore.h>
#include <linux/uaccess.h>
#include <rdma/ib_mad.h>

struct ib_mad_qp_info;
struct ib_mad_send_wr_private;
struct ib_umad_file;
struct ib_user_mad_hdr;

/* The core's types stay opaque to Rust, and a headers package lacks them. */
#if !defined(__BINDGEN__) && __has_include("core/mad_priv.h")
#include <core/mad_priv.h>

bool rdma_helper_mad_core_known(void)
{
	return true;
}

struct ib_device *rdma_helper_mad_qp_device(struct ib_mad_qp_info *qp)
{
	return qp->port_priv->device;
}

u32 rdma_helper_mad_qp_port(struct ib_mad_qp_info *qp)
{
	return qp->port_priv->port_num;
}

struct ib_mad_send_buf *rdma_helper_mad_send_buf(struct ib_mad_send_wr_private *wr)
{
	return &wr->send_buf;
}

struct ib_mad_send_wr_private *rdma_helper_mad_listed_send(struct list_head *entry)
{
	return list_entry(entry, struct ib_mad_send_wr_private, agent_list);
}
#else
bool rdma_helper_mad_core_known(void)
{
	return false;
}

struct ib_device *rdma_helper_mad_qp_device(struct ib_mad_qp_info *qp)
{
	return NULL;
}

u32 rdma_helper_mad_qp_port(struct ib_mad_qp_info *qp)
{
	return 0;
}

struct ib_mad_send_buf *rdma_helper_mad_send_buf(struct ib_mad_send_wr_private *wr)
{
	return NULL;
}

struct ib_mad_send_wr_private *rdma_helper_mad_listed_send(struct list_head *entry)
{
	return NULL;
}
#endif

/*
 * ib_umad declares its file and its port in no header. These are laid out as
 * they begin. Nothing enforces that, so what is read through them is a guess
 * for the caller to check, and no read may fault.
 */
struct umad_port_head {
	struct cdev cdev;
	struct device dev;
	struct cdev sm_cdev;
	struct device sm_dev;
	struct semaphore sm_sem;
	struct mutex file_mutex; /* Never taken here. */
	struct list_head file_list;
	struct ib_device *ib_dev;
	void *umad_dev;
	int dev_num;
	u32 port_num;
};

struct umad_file_head {
	struct mutex mutex; /* Never taken here. */
	struct umad_port_head *port;
};

struct ib_device *rdma_helper_umad_port(struct ib_umad_file *file, u32 *number)
{
	struct umad_port_head *port;
	struct ib_device *device;

	if (get_kernel_nofault(port, &((struct umad_file_head *)file)->port) ||
	    get_kernel_nofault(device, &port->ib_dev) ||
	    get_kernel_nofault(*number, &port->port_num))
		return NULL;
	return device;
}

u64 rdma_helper_current_start_time(void)
{
	guard(rcu)();
	return current->group_leader->start_time;
}
