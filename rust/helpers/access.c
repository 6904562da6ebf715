// SPDX-License-Identifier: GPL-2.0

#include <linux/cred.h>
#include <linux/fs.h>
#include <linux/nsproxy.h>
#include <net/net_namespace.h>

bool rdma_helper_current_in_init_net(void)
{
	return current->nsproxy && net_eq(current->nsproxy->net_ns, &init_net);
}

bool rdma_helper_current_in_init_user_ns(void)
{
	return current_user_ns() == &init_user_ns;
}

int rdma_helper_file_permission(struct file *file, bool write)
{
	return file_permission(file, write ? MAY_WRITE : MAY_READ);
}
