// SPDX-License-Identifier: GPL-2.0
/* Makes the sockets and connections of the current mode. */

#include <stdlib.h>

#include "parity.h"

const struct mode *mode;
struct in_addr server_host;

enum transport carrier(void)
{
	if (mode->api[CLIENT] == API_TCP || mode->api[SERVER] == API_TCP ||
	    (mode->loopback && wired_transport() == TRANSPORT_SMCR))
		return TRANSPORT_TCP;
	return wired_transport();
}

bool has_send_buffer(void)
{
	return carrier() == TRANSPORT_TCP || strcmp(getenv("SMC_DEVICE") ?: "", "dibs-lo");
}

bool send_buffer_grows(void)
{
	return carrier() == TRANSPORT_TCP ||
	       (carrier() == TRANSPORT_SMCR &&
		!access("/sys/module/smc/parameters/gather_usecs", F_OK));
}

static void enter(enum side side)
{
	enter_namespace(mode->loopback ? SERVER : side);
}

int socket_with(enum side side, enum api api, int family)
{
	enter(side);
	if (api == API_AF_SMC)
		return NEED(socket(AF_SMC, SOCK_STREAM, family == AF_INET6));
	return NEED(socket(family, SOCK_STREAM, api == API_TCP ? IPPROTO_TCP : INET_PROTO_SMC));
}

int new_socket(enum side side)
{
	return socket_with(side, mode->api[side], AF_INET);
}

int new_socket6(enum side side)
{
	return socket_with(side, mode->api[side], AF_INET6);
}

struct sockaddr_in endpoint(int port)
{
	return (struct sockaddr_in){
		.sin_family = AF_INET,
		.sin_port = htons(port),
		.sin_addr.s_addr = mode->loopback ? htonl(INADDR_LOOPBACK) : server_host.s_addr,
	};
}

int local_port(int fd)
{
	struct sockaddr_in6 name;
	socklen_t size = sizeof(name);

	NEED(getsockname(fd, (void *)&name, &size));
	return ntohs(name.sin6_port);
}

int bind_to(int fd, int port)
{
	struct sockaddr_in name = endpoint(port);

	return bind(fd, (void *)&name, sizeof(name));
}

int connect_to(int fd, int port)
{
	struct sockaddr_in name = endpoint(port);

	return connect(fd, (void *)&name, sizeof(name));
}

int disconnect(int fd)
{
	struct sockaddr nowhere = { .sa_family = AF_UNSPEC };

	return connect(fd, &nowhere, sizeof(nowhere));
}

int listening(int fd, int backlog)
{
	NEED(bind_to(fd, 0));
	NEED(listen(fd, backlog));
	return fd;
}

int new_listener(void)
{
	return listening(new_socket(SERVER), 64);
}

int new_client(int listener)
{
	int fd = new_socket(CLIENT);

	NEED(connect_to(fd, local_port(listener)));
	return fd;
}

void prove(int fd, enum side side)
{
	struct diag_socket sock;

	if (mode->api[side] == API_TCP)
		return;
	enter(side);
	diag_find(&fd, &sock, 1);
	ENSURE(sock.transport == carrier());
}

int accepted(int listener)
{
	int fd;

	await(listener, POLLIN);
	fd = NEED(accept(listener, NULL, NULL));
	prove(fd, SERVER);
	return fd;
}

struct ends connect_ends(int listener, int client)
{
	NEED(connect_to(client, local_port(listener)));
	prove(client, CLIENT);
	return (struct ends){ listener, client, accepted(listener) };
}

struct ends new_ends(void)
{
	return connect_ends(listening(limit_buffers(new_socket(SERVER)), 64),
			    limit_buffers(new_socket(CLIENT)));
}

int closed_port(void)
{
	int fd = socket_with(SERVER, API_TCP, AF_INET);

	NEED(bind_to(fd, 0));
	return local_port(fd);
}

int full_listener(void)
{
	int listener = listening(new_socket(SERVER), 0);

	new_client(listener);
	settle();
	return listener;
}
