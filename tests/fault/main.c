// SPDX-License-Identifier: GPL-2.0
/* The command line, and the order of a run. */
#include <errno.h>
#include <getopt.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fault.h"

#define HOLD_TICK_MS	20

/* An emulated peer can take over 200 ms to answer, so the usual timeout is about 1 s. */
#define COMMON_SETTINGS								\
	.mtu = IBV_MTU_1024, .timeout = 18, .retry_cnt = 2, .rnr_retry = 1,	\
	.max_rd_atomic = 4, .max_dest_rd_atomic = 4,				\
	.access = REMOTE_ACCESS, .cq_size = 255

struct options options = { .count = 1 };
const struct fault *fault;

struct end requester = {
	.set = { COMMON_SETTINGS, .min_rnr_timer = 12, .sq_psn = 0x123400 },
	.next_wr_id = 0xa11ce00000001,
	.peer = &responder,
};

struct end responder = {
	.set = { COMMON_SETTINGS, .min_rnr_timer = 14, .sq_psn = 0x567800 },
	.next_wr_id = 0xb0b0000000001,
	.peer = &requester,
};

void die(const char *format, ...)
{
	va_list args;

	fputs("rdma-fault: ", stderr);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	exit(2);
}

void require(bool ok, const char *what)
{
	if (!ok)
		die("%s: %s", what, strerror(errno));
}

/* Some calls return the error number; others return -1 and set errno. */
void require_zero(int result, const char *what)
{
	if (result)
		die("%s: %s", what, strerror(result == -1 ? errno : abs(result)));
}

static _Noreturn void bad_arguments(void)
{
	die("usage: rdma-fault [--hold] [--srq] [--siw ADDR] [--ipv6] [--count N] CASE | --list");
}

static int parse_count(const char *text)
{
	char *rest;
	long count = strtol(text, &rest, 10);

	if (*rest || count < 1 || count > MAX_PAIRS)
		die("--count takes a number from 1 to %d", MAX_PAIRS);
	return count;
}

static void parse(int argc, char **argv)
{
	static const struct option known[] = {
		{ "hold", no_argument, NULL, 'h' },
		{ "srq", no_argument, NULL, 'q' },
		{ "siw", required_argument, NULL, 'w' },
		{ "ipv6", no_argument, NULL, '6' },
		{ "count", required_argument, NULL, 'n' },
		{ "list", no_argument, NULL, 'l' },
		{}
	};
	int option;

	while ((option = getopt_long(argc, argv, "", known, NULL)) != -1) {
		switch (option) {
		case 'h':
			options.hold = true;
			break;
		case 'q':
			options.srq = true;
			break;
		case 'w':
			options.siw = optarg;
			break;
		case '6':
			options.ipv6 = true;
			break;
		case 'n':
			options.count = parse_count(optarg);
			break;
		case 'l':
			list_faults();
			exit(0);
		default:
			bad_arguments();
		}
	}
	if (optind != argc - 1)
		bad_arguments();

	fault = find_fault(argv[optind]);
	if (options.siw && !(fault->flags & (ALSO_SIW | ONLY_SIW)))
		die("%s does not run on siw", fault->name);
	if (!options.siw && (fault->flags & ONLY_SIW))
		die("%s needs --siw", fault->name);
	if (options.count > 1 && (options.siw || (fault->cause != peer_gone && fault->cause != many)))
		die("--count is for peer-gone and many, on rxe");
}

/* Keep watching until standard input closes. */
static void hold(void)
{
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	char ignored[256];

	while (poll(&input, 1, HOLD_TICK_MS) <= 0 || read(input.fd, ignored, sizeof(ignored)) > 0) {
		observe();
		if (fault->tick)
			fault->tick();
	}
}

int main(int argc, char **argv)
{
	parse(argc, argv);
	if (fault->tune)
		fault->tune();

	if (!options.siw)
		roce_connect();
	else if (!(fault->flags & PASSIVE))
		iwarp_connect();

	if (fault->cause)
		fault->cause();
	else
		post_spoiled();
	if (!(fault->flags & NO_WAIT))
		settled = settle();
	report();

	if (options.hold)
		hold();
	if (fault->release)
		fault->release();
	if (options.hold) {
		wait_quiet();
		report();
	}

	close_end(&requester);
	close_end(&responder);
	iwarp_stop_listening();
	return 0;
}
