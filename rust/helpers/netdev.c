// SPDX-License-Identifier: GPL-2.0

#include <linux/netdevice.h>

enum { RDMA_HELPER_NETDEV_CHANGEMTU = NETDEV_CHANGEMTU };

/* For the argument of a NETDEV_CHANGEMTU notification. */
struct net_device *rdma_helper_mtu_change(void *arg, u32 *before, u32 *after)
{
	struct netdev_notifier_info_ext *change = arg;

	*before = change->ext.mtu;
	*after = change->info.dev->mtu;
	return change->info.dev;
}
