// SPDX-License-Identifier: GPL-2.0

#include <sw/rxe/rxe.h>
#include <sw/rxe/rxe_queue.h>

struct sk_buff *rdma_helper_skb_peek(const struct sk_buff_head *list)
{
	return skb_peek(list);
}

enum {
	RDMA_HELPER_SKB_CB = offsetof(struct sk_buff, cb),
	RDMA_HELPER_SKB_DATA = offsetof(struct sk_buff, data),
};

const u8 *rdma_helper_skb_head(const struct sk_buff *skb)
{
	return skb->head;
}

const u8 *rdma_helper_skb_tail_pointer(const struct sk_buff *skb)
{
	return skb_tail_pointer(skb);
}

bool rdma_helper_rxe_key_is_window(u32 key)
{
	return rkey_is_mw(key);
}
