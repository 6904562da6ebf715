/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Logging into /proc/net/sdpprf from C, with the macros that SDP had.
 * A module that uses them depends on sdpprf.ko.
 */
#ifndef _RDMA_SDPPRF_H
#define _RDMA_SDPPRF_H

#include <linux/compiler.h>
#include <linux/types.h>

struct sock;

/**
 * struct sdpprf_site - One use of sdp_prf().
 * @state: Private to sdpprf; starts as 0.
 * @function: The name of the function that it is in.
 * @line: Its line.
 * @constant: Whether it always passes the same format.
 */
struct sdpprf_site {
	u64 state;
	const char *function;
	u32 line;
	bool constant;
};

extern bool sdpprf_enabled;

__printf(4, 5)
void sdpprf_printf(struct sdpprf_site *site, const struct sock *sk,
		   const void *buffer, const char *format, ...);

#define __sdp_prf(storage, sk, skb, func, lineno, format, ...)			\
({										\
	if (READ_ONCE(sdpprf_enabled)) {					\
		storage struct sdpprf_site __site = {				\
			.function = (func),					\
			.line = (lineno),					\
			.constant = __builtin_constant_p(format),		\
		};								\
										\
		sdpprf_printf(&__site, sk, skb, format, ##__VA_ARGS__);		\
	}									\
	1;									\
})

/**
 * sdp_prf() - Log a message of up to 255 bytes.
 * @sk: The socket whose ports the line shows, or NULL.
 * @skb: Any pointer, or NULL. It is never followed, and prints as a token.
 * @format: A printf format.
 * @...: Its arguments, evaluated only while the "modules" group is on.
 *
 * Strings are copied, so the message outlives them and the module. They must not
 * change during the call.
 *
 * Context: Any, NMI included. Neither waits nor allocates.
 * Return: 1, as SDP's did.
 */
#define sdp_prf(sk, skb, format, ...) \
	__sdp_prf(static, sk, skb, __func__, __LINE__, format, ##__VA_ARGS__)

#define sdp_prf1 sdp_prf

/* For a helper that logs in its caller's name. It looks the site up each time. */
#define _sdp_prf(sk, skb, func, line, format, ...) \
	__sdp_prf(, sk, skb, func, line, format, ##__VA_ARGS__)

#endif /* _RDMA_SDPPRF_H */
