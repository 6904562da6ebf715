// SPDX-License-Identifier: GPL-2.0

#include <linux/scatterlist.h>
#include <linux/uaccess.h>
#include <rdma/ib_umem.h>

/* sg_virt() and sg_next() for a list that may have been freed. NULL ends it. */
void *rdma_helper_sg_take_nofault(struct scatterlist **next, unsigned int *length)
{
	struct scatterlist sg;

	if (!*next || copy_from_kernel_nofault(&sg, *next, sizeof(sg)))
		return NULL;
	if (sg_is_chain(&sg)) {
		*next = sg_chain_ptr(&sg);
		if (copy_from_kernel_nofault(&sg, *next, sizeof(sg)) || sg_is_chain(&sg))
			return NULL;
	}
	*next = sg_is_last(&sg) ? NULL : *next + 1;
	*length = sg.length;
	return pfn_valid(page_to_pfn(sg_page(&sg))) ? sg_virt(&sg) : NULL;
}
