// SPDX-License-Identifier: GPL-2.0
/* Makes every connection at once. A client names itself, since they arrive in any order. */

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "steps.h"

enum kind { LISTENER, CONNECTING, ACCEPTED };

static int epoll_fd;
static unsigned int ends_left;

static void watch(int fd, uint32_t events, enum kind kind, uint32_t which)
{
	struct epoll_event event = { events, { .u64 = (uint64_t)kind << 32 | which } };

	if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event))
		err(1, "epoll_ctl");
}

static void accept_all(void)
{
	int fd;

	if (listener.fd < 0)
		return;
	while ((fd = accept4(listener.fd, NULL, NULL, SOCK_CLOEXEC)) >= 0)
		watch(fd, EPOLLIN | EPOLLONESHOT, ACCEPTED, fd);
	if (errno != EAGAIN)
		err(1, "accept");
}

static void send_name(uint32_t n)
{
	uint32_t name = htonl(n);

	if (send(clients[n].fd, &name, sizeof(name), 0) != sizeof(name))
		err(1, "client %u of the storm, with %u ends left", n, ends_left);
	ends_left--;
}

static void read_name(int fd)
{
	uint32_t name = 0;
	ssize_t got = recv(fd, &name, sizeof(name), MSG_DONTWAIT);

	if (got < 0 && errno == ECONNRESET) {
		puts("the server accepted a connection that its client had given up");
		close(fd);
		return;
	}
	name = ntohl(name);
	if (got != sizeof(name) || name >= conns || servers[name].fd >= 0)
		errx(1, "a client's name gave %zd bytes, and is %u", got, name);
	servers[name].fd = fd;
	ends_left--;
}

static void take_event(void)
{
	struct epoll_event event;

	if (epoll_wait(epoll_fd, &event, 1, PATIENCE_MS) != 1)
		errx(1, "the storm stands still, with %u ends left", ends_left);
	if (event.data.u64 >> 32 == LISTENER)
		accept_all();
	else if (event.data.u64 >> 32 == CONNECTING)
		send_name(event.data.u64);
	else
		read_name((uint32_t)event.data.u64);
}

void storm(void)
{
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (listener.fd >= 0) {
		fcntl(listener.fd, F_SETFL, O_NONBLOCK);
		watch(listener.fd, EPOLLIN, LISTENER, 0);
		ends_left = conns;
	}
	for (unsigned int n = 0; n < conns && clients[n].fd >= 0; n++) {
		if (start_connect(&clients[n]))
			err(1, "connect");
		watch(clients[n].fd, EPOLLOUT | EPOLLONESHOT, CONNECTING, n);
		ends_left++;
		accept_all();
	}
	while (ends_left)
		take_event();
	close(epoll_fd);
}
