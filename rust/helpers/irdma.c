// SPDX-License-Identifier: GPL-2.0

#include <hw/irdma/main.h>

bool rdma_helper_irdma_sq_failed(const struct irdma_qp *qp)
{
	return qp->sc_qp.sq_flush_code;
}

bool rdma_helper_irdma_rq_failed(const struct irdma_qp *qp)
{
	return qp->sc_qp.rq_flush_code;
}
