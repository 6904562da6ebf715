// SPDX-License-Identifier: GPL-2.0
/* What it takes to answer a datagram. */

#include <linux/cpufreq.h>
#include <linux/module.h>
#include <linux/utsname.h>
#include <net/arp.h>
#include <net/ip6_route.h>
#include <net/ndisc.h>
#include <net/route.h>
#include <rdma/ib_verbs.h>
#ifdef CONFIG_X86
#include <asm/tsc.h>
#endif

#include "witness.h"

/* Consumes @neighbour, which may be NULL. */
static bool rdma_neighbour_mac(struct neighbour *neighbour, u8 *mac)
{
	bool valid;

	if (!neighbour)
		return false;
	read_lock_bh(&neighbour->lock);
	valid = neighbour->nud_state & NUD_VALID;
	memcpy(mac, neighbour->ha, ETH_ALEN);
	read_unlock_bh(&neighbour->lock);
	neigh_release(neighbour);
	return valid;
}

/*
 * These two give the next hop's MAC address if the neighbour table has it.
 * Unlike the RDMA core, they neither wait nor add an entry. Call under RCU.
 */
bool rdma_helper_next_hop4(struct net_device *netdev, __be32 from, __be32 to, u8 *mac)
{
	struct flowi4 flow = { .flowi4_oif = netdev->ifindex, .saddr = from, .daddr = to };
	struct rtable *route = ip_route_output_key(dev_net_rcu(netdev), &flow);
	bool found;

	if (IS_ERR(route))
		return false;
	found = route->rt_type == RTN_UNICAST &&
		rdma_neighbour_mac(__ipv4_neigh_lookup(netdev, (__force u32)rt_nexthop(route, to)),
				   mac);
	ip_rt_put(route);
	return found;
}

bool rdma_helper_next_hop6(struct net_device *netdev, const u8 *from, const u8 *to, u8 *mac)
{
#if IS_BUILTIN(CONFIG_IPV6)
	struct flowi6 flow = { .flowi6_oif = netdev->ifindex };
	const struct in6_addr *next;
	struct dst_entry *route;
	bool found;

	memcpy(&flow.saddr, from, sizeof(flow.saddr));
	memcpy(&flow.daddr, to, sizeof(flow.daddr));
	route = ip6_dst_lookup_flow(dev_net_rcu(netdev), NULL, &flow, NULL);
	if (IS_ERR(route))
		return false;
	next = rt6_nexthop(dst_rt6_info(route), &flow.daddr);
	found = dst_dev_rcu(route) == netdev &&
		rdma_neighbour_mac(__ipv6_neigh_lookup(netdev, next), mac);
	dst_release(route);
	return found;
#else
	return false;
#endif
}

bool rdma_helper_protocol_roce(const struct ib_device *device, u32 port)
{
	return rdma_protocol_roce(device, port);
}

struct ib_pd *rdma_helper_alloc_pd(struct ib_device *device, const char *owner)
{
	return __ib_alloc_pd(device, 0, owner);
}

void rdma_helper_dealloc_pd(struct ib_pd *pd)
{
	ib_dealloc_pd(pd);
}

struct ib_cq *rdma_helper_alloc_cq(struct ib_device *device, void *context, int size,
				   const char *owner)
{
	return __ib_alloc_cq_any(device, context, size, IB_POLL_UNBOUND_WORKQUEUE, owner);
}

void rdma_helper_destroy_qp(struct ib_qp *qp)
{
	WARN_ON_ONCE(ib_destroy_qp(qp));
}

int rdma_helper_post_send(struct ib_qp *qp, const struct ib_ud_wr *wr)
{
	return ib_post_send(qp, &wr->wr, NULL);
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

struct rdma_witness *rdma_helper_witness_get(void)
{
	return symbol_get(ib_qpsnap_witness);
}

void rdma_helper_witness_put(void)
{
	symbol_put(ib_qpsnap_witness);
}

/* Returns the first online CPU from @cpu on, or -1. */
int rdma_helper_online_cpu_from(unsigned int cpu)
{
	cpu = find_next_bit(cpumask_bits(cpu_online_mask), nr_cpu_ids, cpu);
	return cpu < nr_cpu_ids ? cpu : -1;
}

const char *rdma_helper_cpu_model(unsigned int cpu)
{
#ifdef CONFIG_X86
	return cpu_data(cpu).x86_model_id;
#else
	return init_utsname()->machine;
#endif
}

unsigned int rdma_helper_cpu_khz(unsigned int cpu)
{
#ifdef CONFIG_X86
	return cpu_khz;
#else
	return cpufreq_quick_get_max(cpu);
#endif
}
