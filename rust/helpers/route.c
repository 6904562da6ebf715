// SPDX-License-Identifier: GPL-2.0

#include <net/arp.h>
#include <net/ip6_route.h>
#include <net/ndisc.h>
#include <net/route.h>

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
