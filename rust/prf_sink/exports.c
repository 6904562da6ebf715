// SPDX-License-Identifier: GPL-2.0
/*
 * What sdpprf exports, and shims for variable arguments, which Rust cannot
 * take. Only sdpprf links this file.
 */

#include <linux/export.h>
#include <linux/sprintf.h>
#include <linux/stdarg.h>
#include <net/sock.h>
#include <rdma/sdpprf.h>

#include "symbols.h"

/* printf.rs asserts the same of its CSite. */
static_assert(sizeof(struct sdpprf_site) == 24 && offsetof(struct sdpprf_site, constant) == 20);

void sdpprf_printf(struct sdpprf_site *site, const struct sock *sk,
		   const void *buffer, const char *format, ...)
{
	va_list list;

	va_start(list, format);
	sdpprf_put_list(site, sk ? sk->sk_num : -1, sk ? ntohs(sk->sk_dport) : 0,
			buffer, format, &list);
	va_end(list);
}
EXPORT_SYMBOL_GPL(sdpprf_printf);

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wmissing-declarations"

unsigned int sdpprf_helper_next_int(va_list *list)
{
	return va_arg(*list, unsigned int);
}

unsigned long sdpprf_helper_next_long(va_list *list)
{
	return va_arg(*list, unsigned long);
}

const char *sdpprf_helper_next_pointer(va_list *list)
{
	return va_arg(*list, const char *);
}

__printf(3, 0)
int sdpprf_helper_format(char *text, size_t size, const char *format, va_list *list)
{
	return vscnprintf(text, size, format, *list);
}
