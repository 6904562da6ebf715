// SPDX-License-Identifier: GPL-2.0

#include <net/sock.h>
#include <sw/siw/siw.h>
#include <sw/siw/siw_cm.h>

u8 rdma_helper_siw_term_layer(struct iwarp_terminate *term)
{
	return __rdmap_term_layer(term);
}

u8 rdma_helper_siw_term_etype(struct iwarp_terminate *term)
{
	return __rdmap_term_etype(term);
}

u8 rdma_helper_siw_term_ecode(struct iwarp_terminate *term)
{
	return __rdmap_term_ecode(term);
}

u8 rdma_helper_siw_opcode(struct iwarp_ctrl *ctrl)
{
	return __rdmap_get_opcode(ctrl);
}

enum {
	RDMA_HELPER_SOCKET_SK = offsetof(struct socket, sk),
	RDMA_HELPER_SOCK_ERR = offsetof(struct sock, sk_err),
};

enum { RDMA_HELPER_XA_FLAGS_ALLOC1 = (__force u32)XA_FLAGS_ALLOC1 };
