// SPDX-License-Identifier: GPL-2.0

#include <linux/cdev.h>
#include <linux/uaccess.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_mad.h>
#include <rdma/uverbs_ioctl.h>
#include <rdma/uverbs_types.h>

/*
 * A headers package lacks struct ib_uverbs_device. This is laid out as that
 * begins, so what is read through it is a guess for the caller to check.
 */
struct uverbs_device_head {
	refcount_t refcount;
	u32 num_comp_vectors;
	struct completion comp;
	struct device dev;
	const struct attribute_group *groups[2];
	struct ib_device *ib_dev;
	int devnum;
	struct cdev cdev;
};

static void *rdma_helper_uverbs_head_device(struct uverbs_device_head *head)
{
	struct ib_device *device;

	return copy_from_kernel_nofault(&device, &head->ib_dev, sizeof(device)) ? NULL : device;
}

void *rdma_helper_uverbs_device(struct uverbs_attr_bundle *attrs)
{
	return rdma_helper_uverbs_head_device((void *)attrs->ufile->device);
}

void *rdma_helper_uverbs_inode_device(struct inode *inode)
{
	return rdma_helper_uverbs_head_device(container_of(inode->i_cdev,
							   struct uverbs_device_head, cdev));
}

/* uverbs_request() that does not sleep. */
long rdma_helper_uverbs_request(struct uverbs_attr_bundle *attrs, void *to, size_t size)
{
	return copy_from_user_nofault(to, attrs->ucore.inbuf, min(size, attrs->ucore.inlen));
}

/* uverbs_copy_from() that does not sleep. */
long rdma_helper_uverbs_attribute(struct uverbs_attr_bundle *attrs, u16 id, void *to, size_t size)
{
	const struct uverbs_attr *attr = uverbs_attr_get(attrs, id);

	if (IS_ERR(attr))
		return PTR_ERR(attr);
	size = min_t(size_t, size, attr->ptr_attr.len);
	if (!uverbs_attr_ptr_is_inline(attr))
		return copy_from_user_nofault(to, u64_to_user_ptr(attr->ptr_attr.data), size);
	memcpy(to, &attr->ptr_attr.data, min(size, sizeof(attr->ptr_attr.data)));
	return 0;
}
