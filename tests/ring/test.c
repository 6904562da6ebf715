// SPDX-License-Identifier: GPL-2.0
/*
 * Logs into sdpprf from C, and through messages.rs from Rust. Write a command
 * to /sys/module/prf_test/parameters/run, and read its result from there:
 *
 *   formats    each message, then what snprintf() or format_args!() makes of it
 *   pointers   one buffer, in each way that could print its address
 *   socket     messages with a socket
 *   text TEXT  TEXT from C, then from Rust
 *   sites N    a message from each of N sites
 *   fill N     N short messages
 *   storm N    N messages from each context of each CPU; gives the total
 */

#include <linux/module.h>
#include <linux/slab.h>
#include <net/sock.h>
#include <rdma/sdpprf.h>

#include "../modules/storm.h"
#include "messages.h"

/* What would print an address as it is. */
#define UNHASHED "x"

static char expected[256];
static char digits[301];
static long result;

#define BOTH(...) do {						\
	sdp_prf(NULL, NULL, __VA_ARGS__);			\
	scnprintf(expected, sizeof(expected), __VA_ARGS__);	\
	sdp_prf(NULL, NULL, "%s", expected);			\
} while (0)

static void formats(void)
{
	static const char * const choices[] = { "first %d", "second %x" };
	static const u8 address[] = { 192, 0, 2, 1 };
	const char *nothing = NULL;
	int i;

	OPTIMIZER_HIDE_VAR(nothing);
	BOTH("plain, 100%% {braces}");
	BOTH("%d %i %u %x", -5, INT_MIN, UINT_MAX, 0xbeefU);
	BOTH("%ld %llu %zu %llX", LONG_MIN, ULLONG_MAX, sizeof(long), 0xfedcba9876543210ULL);
	BOTH("%hhd %hhu %hd %hx", (s8)-3, (u8)200, (s16)-300, (u16)0xfffe);
	BOTH("[%5d] [%-5d] [%05d] [%+d] [%+05d]", -42, 42, -42, 42, 42);
	BOTH("[%#x] [%#x] [%#010x] [%#-8x] [%o] [%2x]", 0, 255, 255, 255, 8, 0x12345);
	BOTH("[%c] [%3c] [%-3c]", 'a', 'b', 'c');
	BOTH("post_send mid = %s, bufs = %d", "SDP_MID_DATA", 3);
	BOTH("[%s] [%8s] [%-8s] [%s] %d", "", "right", "left", "1234567", 8);
	BOTH("[%s] [%s]", nothing, (char *)ERR_PTR(-EIO));
	BOTH("%d %d %d %d %d %d %d %d %d %d %d %s", 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, digits);
	BOTH("%s|%s", digits + 100, digits + 200);
	BOTH("%d %d %d %d %d %d %d %d %d %d %d %d %d", 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13);
	BOTH("%pI4 %*d %.3s %.*s %.4d %#o % d", address, 4, 5, "abcdef", 2, digits, 6, 8, 9);
	BOTH("%4ph %pe", address, ERR_PTR(-EIO));
	for (i = 0; i < ARRAY_SIZE(choices); i++)
		BOTH(choices[i], 26);
	prf_test_formats();
}

static void pointers(void)
{
	sdp_prf(NULL, digits, "%p", digits);
	sdp_prf(NULL, digits, "%p" UNHASHED " %pK", digits, digits);
	sdp_prf1(NULL, digits, "%p" UNHASHED " %.1s", digits, digits);
	prf_test_pointer(digits);
}

static long socket(void)
{
	struct sock *sk __free(kfree) = kzalloc_obj(*sk);

	if (!sk)
		return -ENOMEM;
	sdp_prf(sk, NULL, "unbound");
	sk->sk_num = 65535;
	sk->sk_dport = htons(5001);
	return sdp_prf(sk, sk, "connected\n");
}

/* Each way through the ring in turn: C and Rust, short and long. */
static void storm_message(void *data, u32 id)
{
	u64 checksum = id * 0x9e3779b97f4a7c15ULL;
	const char *text = id & 2 ? digits + 300 - (id >> 2) % 200 : "";
	const void *buffer = (void *)(unsigned long)(id >> TD_CONTEXT_SHIFT) + 1;

	if (id & 1)
		prf_test_storm(id, checksum, text, strlen(text));
	else if (*text)
		sdp_prf(NULL, buffer, "storm %u %s %llx", id, text, checksum);
	else
		sdp_prf(NULL, buffer, "storm %u  %llx", id, checksum);
}

static int run(const char *command, const struct kernel_param *param)
{
	unsigned int n, i;

	result = 0;
	if (sysfs_streq(command, "formats")) {
		formats();
	} else if (sysfs_streq(command, "pointers")) {
		pointers();
	} else if (sysfs_streq(command, "socket")) {
		result = socket();
	} else if (strstarts(command, "text ")) {
		sdp_prf(NULL, NULL, "%s", command + 5);
		prf_test_text(command + 5, strlen(command + 5));
	} else if (sscanf(command, "sites %u", &n) == 1) {
		for (i = 0; i < n; i++)
			_sdp_prf(NULL, NULL, "caller", i, "site %u", i);
	} else if (sscanf(command, "fill %u", &n) == 1) {
		for (i = 0; i < n; i++)
			sdp_prf(NULL, NULL, "fill %lu", result++);
	} else if (sscanf(command, "storm %u", &n) == 1) {
		result = td_storm_calls(storm_message, NULL, n);
	} else {
		return -EINVAL;
	}
	return min(result, 0);
}

static const struct kernel_param_ops run_ops = { .set = run, .get = param_get_long };
module_param_cb(run, &run_ops, &result, 0600);

static int __init prf_test_init(void)
{
	int i;

	for (i = 0; i < sizeof(digits) - 1; i++)
		digits[i] = '0' + i % 10;
	return 0;
}

static void __exit prf_test_exit(void)
{
}

module_init(prf_test_init);
module_exit(prf_test_exit);

MODULE_DESCRIPTION("Test messages for sdpprf");
MODULE_LICENSE("GPL");
