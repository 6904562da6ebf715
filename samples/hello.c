// SPDX-License-Identifier: GPL-2.0
/*
 * The least that a C module needs in order to log into /proc/net/sdpprf.
 */

#include <linux/module.h>
#include <rdma/sdpprf.h>

static char *name = "world";
module_param(name, charp, 0444);
MODULE_PARM_DESC(name, "Whom to greet");

static int __init hello_init(void)
{
	sdp_prf(NULL, name, "hello %s, a name of %zu bytes", name, strlen(name));
	return 0;
}

static void __exit hello_exit(void)
{
	/* This stays readable after the module, and its strings, have gone. */
	sdp_prf(NULL, name, "goodbye %s", name);
}

module_init(hello_init);
module_exit(hello_exit);

MODULE_DESCRIPTION("Sample that logs into sdpprf from C");
MODULE_LICENSE("GPL");
