// SPDX-License-Identifier: GPL-2.0
/*
 * usage: memory_regions DEVICE COUNT
 *
 * Registers one page COUNT times, and then deregisters it as often. Prints the
 * nanoseconds of CPU time for one of each.
 */
#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MAX_REGIONS	10000
#define PAGE		4096

static struct ibv_mr *regions[MAX_REGIONS];

static long long cpu_time(void)
{
	struct timespec time;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int argc, char **argv)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	int count = argc == 3 ? atoi(argv[2]) : 0;
	void *page = aligned_alloc(PAGE, PAGE);
	struct ibv_context *verbs;
	long long start, middle;
	struct ibv_pd *pd;

	if (count < 1 || count > MAX_REGIONS)
		errx(2, "usage: memory_regions DEVICE COUNT, with a COUNT of 1 to %d", MAX_REGIONS);
	while (list && *list && strcmp(ibv_get_device_name(*list), argv[1]))
		list++;
	if (!list || !*list)
		errx(2, "there is no device %s", argv[1]);
	verbs = ibv_open_device(*list);
	pd = verbs ? ibv_alloc_pd(verbs) : NULL;
	if (!pd || !page)
		err(2, "cannot set up %s", argv[1]);

	start = cpu_time();
	for (int n = 0; n < count; n++) {
		regions[n] = ibv_reg_mr(pd, page, PAGE, IBV_ACCESS_LOCAL_WRITE);
		if (!regions[n])
			err(2, "cannot register region %d", n);
	}
	middle = cpu_time();
	for (int n = 0; n < count; n++) {
		errno = ibv_dereg_mr(regions[n]);
		if (errno)
			err(2, "cannot deregister region %d", n);
	}
	printf("%lld %lld\n", (middle - start) / count, (cpu_time() - middle) / count);
	return 0;
}
