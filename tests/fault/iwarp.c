// SPDX-License-Identifier: GPL-2.0
/* Connecting through rdma_cm, with both ends on the address given to --siw. */
#include <netdb.h>
#include <poll.h>
#include <unistd.h>

#include "fault.h"

static struct rdma_cm_id *listener;

/* The address given to --siw, with port 0. */
static struct sockaddr *own_address(void)
{
	static const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST };
	static struct addrinfo *found;

	if (!found && getaddrinfo(options.siw, NULL, &hints, &found))
		die("%s is not an IP address", options.siw);
	return found->ai_addr;
}

static struct rdma_conn_param parameters_of(const struct end *end)
{
	return (struct rdma_conn_param) {
		.responder_resources = end->set.max_dest_rd_atomic,
		.initiator_depth = end->set.max_rd_atomic,
		.qp_num = end->qpn,
	};
}

/* Returns the id that the event is about. */
static struct rdma_cm_id *expect(struct end *end, enum rdma_cm_event_type type)
{
	struct pollfd channel = { .fd = end->channel->fd, .events = POLLIN };
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	if (poll(&channel, 1, DEADLINE_MS) != 1)
		die("no %s came", rdma_event_str(type));
	must_zero(rdma_get_cm_event(end->channel, &event));
	if (event->event != type)
		die("%s (status %d) came in place of %s", rdma_event_str(event->event),
		    event->status, rdma_event_str(type));
	id = event->id;
	must_zero(rdma_ack_cm_event(event));
	return id;
}

/* Returns the TCP port. */
int iwarp_listen(void)
{
	must(responder.channel = rdma_create_event_channel());
	must_zero(rdma_create_id(responder.channel, &listener, NULL, RDMA_PS_TCP));
	must_zero(rdma_bind_addr(listener, own_address()));
	if (!listener->verbs || listener->verbs->device->transport_type != IBV_TRANSPORT_IWARP)
		die("%s is not the address of an iWARP device", options.siw);
	must_zero(rdma_listen(listener, 1));
	return ntohs(rdma_get_src_port(listener));
}

void iwarp_accept(int receives)
{
	struct rdma_conn_param parameters;

	responder.id = expect(&responder, RDMA_CM_EVENT_CONNECT_REQUEST);
	open_end(&responder, responder.id->verbs);
	add_qp(&responder);
	post_receives(&responder, receives);
	parameters = parameters_of(&responder);
	must_zero(rdma_accept(responder.id, &parameters));
	expect(&responder, RDMA_CM_EVENT_ESTABLISHED);
}

/* Returns a new id of the requester that is ready to connect. */
static struct rdma_cm_id *resolve(struct sockaddr *destination)
{
	struct rdma_cm_id *id;

	must_zero(rdma_create_id(requester.channel, &id, NULL, RDMA_PS_TCP));
	must_zero(rdma_resolve_addr(id, own_address(), destination, DEADLINE_MS));
	expect(&requester, RDMA_CM_EVENT_ADDR_RESOLVED);
	must_zero(rdma_resolve_route(id, DEADLINE_MS));
	expect(&requester, RDMA_CM_EVENT_ROUTE_RESOLVED);
	return id;
}

void iwarp_connect(void)
{
	struct rdma_conn_param parameters;

	fact("port", iwarp_listen());
	must(requester.channel = rdma_create_event_channel());
	requester.id = resolve(rdma_get_local_addr(listener));

	open_end(&requester, requester.id->verbs);
	add_qp(&requester);
	parameters = parameters_of(&requester);
	must_zero(rdma_connect(requester.id, &parameters));
	iwarp_accept(0);
	expect(&requester, RDMA_CM_EVENT_ESTABLISHED);
}

/* Connect the requester's disconnected QP to a plain TCP socket of ours, which hangs up. */
void iwarp_connect_again(void)
{
	struct rdma_conn_param parameters = parameters_of(&requester);
	struct sockaddr_storage address;
	socklen_t size = sizeof(address);
	struct rdma_cm_id *id;
	int server, stream, fillers[256];
	char request[64];

	/*
	 * The QP still points to its freed socket. Fill that memory for now, or a new socket
	 * would take it and make the pointer look sound.
	 */
	for (size_t i = 0; i < ARRAY_SIZE(fillers); i++)
		must((fillers[i] = socket(AF_UNIX, SOCK_STREAM, 0)) >= 0);

	must((server = socket(own_address()->sa_family, SOCK_STREAM, 0)) >= 0);
	must_zero(bind(server, own_address(), own_address()->sa_family == AF_INET ?
		       sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6)));
	must_zero(listen(server, 1));
	must_zero(getsockname(server, (struct sockaddr *)&address, &size));

	expect(&requester, RDMA_CM_EVENT_DISCONNECTED);
	id = resolve((struct sockaddr *)&address);
	must_zero(rdma_connect(id, &parameters));
	must((stream = accept(server, NULL, NULL)) >= 0);
	must(read(stream, request, sizeof(request)) > 0);
	for (size_t i = 0; i < ARRAY_SIZE(fillers); i++)
		close(fillers[i]);
	close(stream);
	close(server);
	expect(&requester, RDMA_CM_EVENT_REJECTED);
	must_zero(rdma_destroy_id(id));
}

void iwarp_stop_listening(void)
{
	if (listener)
		must_zero(rdma_destroy_id(listener));
}
