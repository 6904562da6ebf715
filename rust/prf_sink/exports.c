// SPDX-License-Identifier: GPL-2.0
/*
 * What sdpprf exports, and shims for variable arguments and per-CPU variables,
 * which Rust cannot take. Only sdpprf links this file.
 */

#include <linux/export.h>
#include <linux/sprintf.h>
#include <linux/stdarg.h>
#include <net/sock.h>
#include <rdma/sdpprf.h>

#include "symbols.h"

/* printf.rs asserts the same of its CSite. */
static_assert(sizeof(struct sdpprf_site) == 24 && offsetof(struct sdpprf_site, constant) == 20);
/* And literals.rs of its QuickSite. */
static_assert(sizeof(struct sdpprf_quick_site) == 88 &&
	      offsetof(struct sdpprf_quick_site, id) == 72);

/* As prf::Ports has them. */
static __always_inline u64 ports_of(const struct sock *sk)
{
	return sk ? BIT_ULL(63) | (u64)sk->sk_num << 16 | ntohs(sk->sk_dport) : 0;
}

/*
 * Rust reaches per-CPU variables only by a call, around which it would have to
 * save all six words. So they are read here, on the way in.
 */
static __always_inline void put(u64 subject, u64 ports, u64 a, u64 b, u64 c, u64 d)
{
	preempt_disable();
	if (likely(in_task()))
		ports |= (u64)current->pid << 32;
	sdpprf_put_on_cpu(subject, ports, smp_processor_id(), b, c, d, a);
	preempt_enable();
}

notrace void sdpprf_put(u64 subject, u64 ports, u64 a, u64 b, u64 c, u64 d)
{
	put(subject, ports, a, b, c, d);
}
EXPORT_SYMBOL_GPL(sdpprf_put);

notrace void sdpprf_put_numbers(u64 subject, const struct sock *sk, u64 a, u64 b, u64 c, u64 d)
{
	put(subject, ports_of(sk), a, b, c, d);
}
EXPORT_SYMBOL_GPL(sdpprf_put_numbers);

void sdpprf_printf(struct sdpprf_site *site, const struct sock *sk,
		   const void *buffer, const char *format, ...)
{
	va_list list;

	va_start(list, format);
	sdpprf_put_list(site, ports_of(sk), buffer, format, &list);
	va_end(list);
}
EXPORT_SYMBOL_GPL(sdpprf_printf);

void sdpprf_printf_first(struct sdpprf_quick_site *site, const struct sock *sk,
			 const void *buffer, const char *format, ...)
{
	va_list list;

	va_start(list, format);
	sdpprf_put_first_list(site, ports_of(sk), buffer, format, &list);
	va_end(list);
}
EXPORT_SYMBOL_GPL(sdpprf_printf_first);

/* Only Rust calls the rest. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC diagnostic ignored "-Wmissing-declarations"

/* For modules that were built when prf!() passed its words in memory. */
void sdpprf_put_words(u64 *words)
{
	sdpprf_put(words[0], words[1], words[2], words[3], words[4], words[5]);
}
EXPORT_SYMBOL_GPL(sdpprf_put_words);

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
