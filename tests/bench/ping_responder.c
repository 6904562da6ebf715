// SPDX-License-Identifier: GPL-2.0
/*
 * The least that a ping responder in user space can be: one read and one write
 * of umad for each request. It stands in for "ibping -S" on RoCE, where that
 * cannot reply.
 *
 * usage: ping_responder /dev/infiniband/umadN
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <rdma/ib_user_mad.h>

#define METHOD	3
#define DATA	40

int main(int argc, char **argv)
{
	struct ib_user_mad_reg_req2 agent = {
		.qpn = 1,
		.mgmt_class = 0x32,
		.mgmt_class_version = 1,
		.method_mask = { 1 << 1 },
		.oui = 0x001405,
	};
	struct {
		struct ib_user_mad_hdr header;
		unsigned char mad[256];
	} packet;
	int umad = argc == 2 ? open(argv[1], O_RDWR) : -1;

	if (umad < 0 || ioctl(umad, IB_USER_MAD_REGISTER_AGENT2, &agent))
		err(2, "cannot register");
	puts("ready");
	fflush(stdout);

	while (read(umad, &packet, sizeof(packet)) == sizeof(packet)) {
		packet.header.qkey = htonl(0x80010000);
		packet.mad[METHOD] = 0x81;
		packet.mad[DATA] = 'u';
		if (write(umad, &packet, sizeof(packet)) < 0)
			break;
	}
	err(1, "%s", argv[1]);
}
