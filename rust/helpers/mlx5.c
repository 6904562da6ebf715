// SPDX-License-Identifier: GPL-2.0

/* rxe has a function of this name too. */
#define is_odp_mr mlx5_is_odp_mr
#include <hw/mlx5/devx.h>
#undef is_odp_mr

enum {
	RDMA_HELPER_MLX5_QPT_DCI = MLX5_IB_QPT_DCI,
	RDMA_HELPER_MLX5_QPT_DCT = MLX5_IB_QPT_DCT,
	RDMA_HELPER_MLX5_SRQ_SIZE = sizeof(struct mlx5_ib_srq),
	RDMA_HELPER_MLX5_DEVX_NB = offsetof(struct mlx5_ib_dev, devx_event_table.devx_nb.nb),
	RDMA_HELPER_MLX5_EQE_QUEUE_TYPE = offsetof(struct mlx5_eqe, data.qp_srq.type),
};

/* Whether the firmware was alive at the driver's last check. */
bool rdma_helper_mlx5_is_well(struct ib_device *device)
{
	struct mlx5_core_dev *mdev = to_mdev(device)->mdev;

	return READ_ONCE(mdev->state) == MLX5_DEVICE_STATE_UP &&
	       !READ_ONCE(mdev->priv.health.miss_counter);
}

bool rdma_helper_mlx5_has_shared_ports(struct ib_device *device)
{
	return to_mdev(device)->is_rep || mlx5_core_mp_enabled(to_mdev(device)->mdev);
}

struct ib_uobject *rdma_helper_uverbs_handle(struct uverbs_attr_bundle *attrs, u16 id)
{
	struct ib_uobject *handle = uverbs_attr_get_uobject(attrs, id);

	return IS_ERR(handle) ? NULL : handle;
}

/* For an attribute that uverbs has copied in. */
const void *rdma_helper_uverbs_bytes(struct uverbs_attr_bundle *attrs, u16 id, size_t *length)
{
	void *bytes = uverbs_attr_get_alloced_ptr(attrs, id);

	if (IS_ERR(bytes))
		return NULL;
	*length = uverbs_attr_get_len(attrs, id);
	return bytes;
}
