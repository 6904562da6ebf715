// SPDX-License-Identifier: GPL-2.0

#include <net/netlink.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_pma.h>
#include <rdma/ib_verbs.h>
#include <rdma/iw_cm.h>
#include <rdma/rdma_cm.h>
#include <rdma/rdma_netlink.h>

bool rdma_helper_ib_device_try_get(struct ib_device *device)
{
	return ib_device_try_get(device);
}

u32 rdma_helper_start_port(const struct ib_device *device)
{
	return rdma_start_port(device);
}

u32 rdma_helper_end_port(const struct ib_device *device)
{
	return rdma_end_port(device);
}

bool rdma_helper_cap_ib_mad(const struct ib_device *device, u32 port)
{
	return rdma_cap_ib_mad(device, port);
}

bool rdma_helper_cap_ib_cm(const struct ib_device *device, u32 port)
{
	return rdma_cap_ib_cm(device, port);
}

bool rdma_helper_protocol_iwarp(const struct ib_device *device, u32 port)
{
	return rdma_protocol_iwarp(device, port);
}

void rdma_helper_destroy_ah(struct ib_ah *ah)
{
	rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
}

const char *rdma_helper_netdev_name(const struct net_device *netdev)
{
	return netdev_name(netdev);
}

const char *rdma_helper_driver_name(const struct ib_device *device)
{
	return device->ops.owner ? module_name(device->ops.owner) : "";
}

struct sk_buff *rdma_helper_nlmsg_new(size_t payload)
{
	return nlmsg_new(payload, GFP_KERNEL | __GFP_NOWARN);
}

void rdma_helper_nlmsg_free(struct sk_buff *msg)
{
	nlmsg_free(msg);
}

void *rdma_helper_nla_find(struct sk_buff *msg, int type, int *len)
{
	struct nlattr *attr = nla_find((struct nlattr *)msg->data, msg->len, type);

	*len = attr ? nla_len(attr) : 0;
	return attr ? nla_data(attr) : NULL;
}

bool rdma_helper_protocol_roce(const struct ib_device *device, u32 port)
{
	return rdma_protocol_roce(device, port);
}

int rdma_helper_post_send(struct ib_qp *qp, const struct ib_send_wr *wr)
{
	return ib_post_send(qp, wr, NULL);
}

int rdma_helper_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr)
{
	return ib_post_recv(qp, wr, NULL);
}

int rdma_helper_dma_map(struct ib_device *device, void *start, size_t size, u64 *address)
{
	*address = ib_dma_map_single(device, start, size, DMA_BIDIRECTIONAL);
	return ib_dma_mapping_error(device, *address) ? -ENOMEM : 0;
}

void rdma_helper_dma_unmap(struct ib_device *device, u64 address, size_t size)
{
	ib_dma_unmap_single(device, address, size, DMA_BIDIRECTIONAL);
}

int rdma_helper_poll_cq(struct ib_cq *cq, struct ib_wc *wc)
{
	return ib_poll_cq(cq, 1, wc);
}

bool rdma_helper_uses_virt_dma(struct ib_device *device)
{
	return ib_uses_virt_dma(device);
}

bool rdma_helper_is_grh_required(const struct ib_device *device, u32 port)
{
	return rdma_is_grh_required(device, port);
}

void *rdma_helper_cg_device(struct ib_device *device)
{
#ifdef CONFIG_CGROUP_RDMA
	return &device->cg_device;
#else
	return NULL;
#endif
}

bool rdma_helper_restrack_no_track(const struct rdma_restrack_entry *res)
{
	return res->no_track;
}
