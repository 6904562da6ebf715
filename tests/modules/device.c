// SPDX-License-Identifier: GPL-2.0
/*
 * The device, its ports, and the objects that have next to no state.
 */
#include <linux/module.h>
#include <linux/unaligned.h>
#include <net/netlink.h>
#include <rdma/ib_mad.h>
#include <rdma/rdma_netlink.h>

#include "testdev.h"

#define TD_GUID		0x0200007e57de0000ULL
#define TD_MAX_PORTS	2
#define TD_MAX_OBJECTS	65536
#define TD_TAG_LEN	5

static unsigned int ports = 1;
module_param(ports, uint, 0444);
MODULE_PARM_DESC(ports, "Number of ports: 1, or 2 that have QP0 and a cable between them");

static struct td_device *testdev;

/* Stands in for a hardware context: five letters and a little-endian number. */
int td_put_context(struct sk_buff *msg, const char *tag, u32 value)
{
	u8 raw[TD_TAG_LEN + sizeof(value)];

	memcpy(raw, tag, TD_TAG_LEN);
	put_unaligned_le32(value, raw + TD_TAG_LEN);
	return nla_put(msg, RDMA_NLDEV_ATTR_RES_RAW, sizeof(raw), raw);
}

static int td_query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
			   struct ib_udata *udata)
{
	*attr = (struct ib_device_attr) {
		.sys_image_guid = ibdev->node_guid,
		.device_cap_flags = IB_DEVICE_XRC,
		.kernel_cap_flags = IBK_LOCAL_DMA_LKEY,
		.max_pd = TD_MAX_OBJECTS,
		.max_ah = TD_MAX_OBJECTS,
		.max_cq = TD_MAX_OBJECTS,
		.max_cqe = TD_MAX_OBJECTS,
		.max_qp = TD_MAX_OBJECTS,
		.max_qp_wr = TD_MAX_OBJECTS,
		.max_srq = TD_MAX_OBJECTS,
		.max_srq_wr = TD_MAX_OBJECTS,
		.max_send_sge = 2,
		.max_recv_sge = 1,
		.max_srq_sge = 1,
		.max_pkeys = 1,
	};
	return 0;
}

static int td_query_port(struct ib_device *ibdev, u32 port,
			 struct ib_port_attr *attr)
{
	attr->state = IB_PORT_ACTIVE;
	attr->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	attr->lid = td_port_lid(port);
	/* No subnet manager runs, but a test may play its part there. */
	attr->sm_lid = ports > 1 ? td_port_lid(ports) : 0;
	attr->max_mtu = IB_MTU_4096;
	attr->active_mtu = IB_MTU_4096;
	attr->active_width = IB_WIDTH_4X;
	attr->active_speed = IB_SPEED_EDR;
	attr->gid_tbl_len = 1;
	attr->pkey_tbl_len = 1;
	return 0;
}

/* The CM gives up on a port where it cannot advertise itself. */
static int td_modify_port(struct ib_device *ibdev, u32 port, int mask,
			  struct ib_port_modify *modify)
{
	return 0;
}

static int td_get_port_immutable(struct ib_device *ibdev, u32 port,
				 struct ib_port_immutable *immutable)
{
	/* The MAD core makes QP1 for a port with a CM, and QP0 for one with SMI. */
	immutable->core_cap_flags = RDMA_CORE_CAP_PROT_IB |
				    RDMA_CORE_CAP_IB_MAD | RDMA_CORE_CAP_IB_CM;
	if (ports > 1)
		immutable->core_cap_flags |= RDMA_CORE_CAP_IB_SMI;
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	immutable->gid_tbl_len = 1;
	immutable->pkey_tbl_len = 1;
	return 0;
}

void td_port_gid(u32 port, union ib_gid *gid)
{
	gid->global.subnet_prefix = cpu_to_be64(0xfe80ULL << 48);
	gid->global.interface_id = cpu_to_be64(TD_GUID + port);
}

static int td_query_gid(struct ib_device *ibdev, u32 port, int index,
			union ib_gid *gid)
{
	td_port_gid(port, gid);
	return 0;
}

static int td_query_pkey(struct ib_device *ibdev, u32 port, u16 index, u16 *pkey)
{
	*pkey = IB_DEFAULT_PKEY_FULL;
	return 0;
}

static int td_alloc_ucontext(struct ib_ucontext *context, struct ib_udata *udata)
{
	return 0;
}

static void td_ucontext_nop(struct ib_ucontext *context)
{
}

static int td_pd_nop(struct ib_pd *pd, struct ib_udata *udata)
{
	return 0;
}

static int td_xrcd_nop(struct ib_xrcd *xrcd, struct ib_udata *udata)
{
	return 0;
}

static int td_create_srq(struct ib_srq *srq, struct ib_srq_init_attr *init,
			 struct ib_udata *udata)
{
	return init->srq_type == IB_SRQT_BASIC ? 0 : -EOPNOTSUPP;
}

static int td_destroy_srq(struct ib_srq *srq, struct ib_udata *udata)
{
	return 0;
}

static int td_create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *init,
			struct ib_udata *udata)
{
	struct rdma_ah_attr *attr = &to_td_ah(ah)->attr;

	*attr = *init->ah_attr;
	/* The copy holds no reference. */
	attr->grh.sgid_attr = NULL;
	return 0;
}

static int td_query_ah(struct ib_ah *ah, struct rdma_ah_attr *attr)
{
	*attr = to_td_ah(ah)->attr;
	return 0;
}

static int td_destroy_ah(struct ib_ah *ah, u32 flags)
{
	return 0;
}

/* There are no MRs, but kernel clients skip a device that lacks these verbs. */
static struct ib_mr *td_get_dma_mr(struct ib_pd *pd, int access)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static struct ib_mr *td_reg_user_mr(struct ib_pd *pd, u64 start, u64 length,
				    u64 iova, int access, struct ib_dmah *dmah,
				    struct ib_udata *udata)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static int td_dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	return -EOPNOTSUPP;
}

static const struct ib_device_ops td_device_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_UNKNOWN,
	.uverbs_abi_ver = 1,

	.alloc_pd = td_pd_nop,
	.alloc_ucontext = td_alloc_ucontext,
	.alloc_xrcd = td_xrcd_nop,
	.create_ah = td_create_ah,
	.create_srq = td_create_srq,
	.create_user_ah = td_create_ah,
	.dealloc_pd = td_pd_nop,
	.dealloc_ucontext = td_ucontext_nop,
	.dealloc_xrcd = td_xrcd_nop,
	.dereg_mr = td_dereg_mr,
	.destroy_ah = td_destroy_ah,
	.destroy_srq = td_destroy_srq,
	/* Lets the module unload under its users, like a hot unplug. */
	.disassociate_ucontext = td_ucontext_nop,
	.get_dma_mr = td_get_dma_mr,
	.get_port_immutable = td_get_port_immutable,
	.modify_port = td_modify_port,
	.query_ah = td_query_ah,
	.query_device = td_query_device,
	.query_gid = td_query_gid,
	.query_pkey = td_query_pkey,
	.query_port = td_query_port,
	.reg_user_mr = td_reg_user_mr,

	INIT_RDMA_OBJ_SIZE(ib_ah, td_ah, ibah),
	.size_ib_pd = sizeof(struct ib_pd),
	.size_ib_srq = sizeof(struct ib_srq),
	.size_ib_ucontext = sizeof(struct ib_ucontext),
	.size_ib_xrcd = sizeof(struct ib_xrcd),
};

static int __init td_init(void)
{
	struct ib_device *ibdev;
	int err;

	if (!ports || ports > TD_MAX_PORTS)
		return -EINVAL;

	testdev = ib_alloc_device(td_device, ibdev);
	if (!testdev)
		return -ENOMEM;
	spin_lock_init(&testdev->wire_lock);
	mutex_init(&testdev->qps_lock);
	INIT_LIST_HEAD(&testdev->qps);
	testdev->next_qpn = TD_FIRST_QPN;

	ibdev = &testdev->ibdev;
	ibdev->node_type = RDMA_NODE_IB_CA;
	ibdev->node_guid = cpu_to_be64(TD_GUID);
	ibdev->phys_port_cnt = ports;
	ibdev->num_comp_vectors = 1;
	strscpy(ibdev->node_desc, KBUILD_MODNAME);
	ib_set_device_ops(ibdev, &td_cq_ops);
	ib_set_device_ops(ibdev, &td_qp_ops);
	ib_set_device_ops(ibdev, &td_post_ops);
	ib_set_device_ops(ibdev, &td_device_ops);

	/* With no DMA device, the addresses in work requests are virtual. */
	err = ib_register_device(ibdev, "testdev%d", NULL);
	if (err) {
		ib_dealloc_device(ibdev);
		return err;
	}
	td_control_start(testdev);
	return 0;
}
module_init(td_init);

static void __exit td_exit(void)
{
	td_control_stop();
	td_ulp_destroy_all();
	ib_unregister_device(&testdev->ibdev);
	ib_dealloc_device(&testdev->ibdev);
}
module_exit(td_exit);

MODULE_DESCRIPTION("InfiniBand device for tests, which fails on command");
MODULE_LICENSE("GPL");
