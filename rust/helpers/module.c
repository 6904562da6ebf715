// SPDX-License-Identifier: GPL-2.0

#include <linux/kobject.h>
#include <linux/module.h>

/* What is built in can link only to what is built in too. */
bool rdma_helper_is_out_of_tree(const char *name)
{
	bool result = false;
#if defined(MODULE) && defined(CONFIG_SYSFS)
	struct kobject *found = kset_find_obj(THIS_MODULE->mkobj.kobj.kset, name);

	if (found) {
		struct module *module = container_of(found, struct module_kobject, kobj)->mod;

		result = module && test_bit(TAINT_OOT_MODULE, &module->taints);
		kobject_put(found);
	}
#endif
	return result;
}
