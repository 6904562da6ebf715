/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Logging into /proc/net/sdpprf from C, with the macros that SDP had.
 * A module that uses them depends on sdpprf.ko.
 */
#ifndef _RDMA_SDPPRF_H
#define _RDMA_SDPPRF_H

#include <linux/compiler.h>
#include <linux/types.h>
#include <asm/barrier.h>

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

/**
 * struct sdpprf_quick_site - One use of sdp_prf() that may need no va_list.
 * @site: What any use has.
 * @literals: Those of its arguments that are string literals; NULL for the rest.
 *	sdpprf copies them once, into its copy of the format.
 * @id: Set by sdpprf; starts as 0. If it is positive, the other arguments can be
 *	passed to sdpprf_put_numbers() with it.
 * @is_literal: Which arguments are in @literals, where a constant may be NULL too.
 */
struct sdpprf_quick_site {
	struct sdpprf_site site;
	const char *literals[6];
	long id;
	bool is_literal[6];
};

extern bool sdpprf_enabled;

/* A subject is the buffer above the site's ID. */
void sdpprf_put(u64 subject, u64 ports, u64 a, u64 b, u64 c, u64 d);
void sdpprf_put_numbers(u64 subject, const struct sock *sk, u64 a, u64 b, u64 c, u64 d);

static __always_inline void __sdp_put(long id, const struct sock *sk, const void *buffer,
				      const u64 *words)
{
	u64 subject = (u64)(unsigned long)buffer << 16 | id;

	if (__builtin_constant_p(!sk) && !sk)
		sdpprf_put(subject, 0, words[0], words[1], words[2], words[3]);
	else
		sdpprf_put_numbers(subject, sk, words[0], words[1], words[2], words[3]);
}

__printf(4, 5)
void sdpprf_printf_first(struct sdpprf_quick_site *site, const struct sock *sk,
			 const void *buffer, const char *format, ...);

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

/* What a list of arguments is padded with. */
struct __sdp_none;
#define __SDP_NONE	((struct __sdp_none *)0)
#define __sdp_padded(macro, ...)						\
	macro(__VA_ARGS__, __SDP_NONE, __SDP_NONE, __SDP_NONE, __SDP_NONE,	\
	      __SDP_NONE, __SDP_NONE, __SDP_NONE)

/*
 * These are decided before inlining, which would make constants of arguments
 * that differ between the callers of one site. None evaluates its argument.
 */
#define __sdp_constant(x)	__builtin_choose_expr(__builtin_constant_p(x), 1, 0)
#define __sdp_present(x)	_Generic((x), struct __sdp_none * : 0, default : 1)
#define __sdp_string(x)		_Generic((x), char * : 1, const char * : 1, default : 0)
#define __sdp_number(x)		(__sdp_present(x) && !__sdp_string(x))
#define __sdp_literal(x)	(__sdp_string(x) && __sdp_constant(x))
#define __sdp_copied(x)		(__sdp_string(x) && !__sdp_constant(x))

#define __sdp_array(what, a, b, c, d, e, f, ...) \
	{ what(a), what(b), what(c), what(d), what(e), what(f) }
#define __sdp_in_turn(what, a, b, c, d, e, f, ...) \
	(what(a), what(b), what(c), what(d), what(e), what(f))
/* This looks at a seventh too, to tell that there are too many. */
#define __sdp_count(what, a, b, c, d, e, f, g, ...) \
	(what(a) + what(b) + what(c) + what(d) + what(e) + what(f) + what(g))

/* Whether there are at most six arguments: up to four numbers, and literals. */
#define __sdp_is_quick(format, ...)						\
	(__sdp_constant(format) &&						\
	 __sdp_padded(__sdp_count, __sdp_present, ##__VA_ARGS__) <= 6 &&	\
	 __sdp_padded(__sdp_count, __sdp_number, ##__VA_ARGS__) <= 4 &&		\
	 __sdp_padded(__sdp_count, __sdp_copied, ##__VA_ARGS__) == 0)

#define __sdp_literal_of(x)	__builtin_choose_expr(__sdp_literal(x), (x), NULL)
#define __sdp_take(x)								\
	(__sdp_number(x) ? (void)(__words[__count++ & 3] = (__force unsigned long)(x)) : (void)0)

#define __sdp_prf_quick(sk, skb, format, ...)					\
({										\
	static struct sdpprf_quick_site __quick = {				\
		.site = { .function = __func__, .line = __LINE__, .constant = true }, \
		.literals = __sdp_padded(__sdp_array, __sdp_literal_of, ##__VA_ARGS__), \
		.is_literal = __sdp_padded(__sdp_array, __sdp_literal, ##__VA_ARGS__), \
	};									\
										\
	if (READ_ONCE(sdpprf_enabled)) {					\
		/* Pairs with the release by which sdpprf publishes the site. */ \
		long __id = smp_load_acquire(&__quick.id);			\
										\
		if (likely(__id > 0)) {						\
			u64 __words[4] = {};					\
			unsigned int __count = 0;				\
										\
			__sdp_padded(__sdp_in_turn, __sdp_take, ##__VA_ARGS__);	\
			__sdp_put(__id, sk, skb, __words);			\
		} else {							\
			sdpprf_printf_first(&__quick, sk, skb, format, ##__VA_ARGS__); \
		}								\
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
 * change during the call. A literal is copied only once.
 *
 * Context: Any, NMI included. Neither waits nor allocates.
 * Return: 1, as SDP's did.
 */
#define sdp_prf(sk, skb, format, ...)						\
	__builtin_choose_expr(__sdp_is_quick(format, ##__VA_ARGS__),		\
		__sdp_prf_quick(sk, skb, format, ##__VA_ARGS__),		\
		__sdp_prf(static, sk, skb, __func__, __LINE__, format, ##__VA_ARGS__))

#define sdp_prf1 sdp_prf

/* For a helper that logs in its caller's name. It looks the site up each time. */
#define _sdp_prf(sk, skb, func, line, format, ...) \
	__sdp_prf(, sk, skb, func, line, format, ##__VA_ARGS__)

#endif /* _RDMA_SDPPRF_H */
