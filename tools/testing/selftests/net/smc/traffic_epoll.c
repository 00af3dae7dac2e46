// SPDX-License-Identifier: GPL-2.0
/* All connections in one thread. Edge-triggered, so that a lost wake-up stalls. */

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "traffic.h"

#define MAX_EVENTS 64

/* Set by an event, and cleared only by a call that would block. */
struct readiness {
	bool readable;
	bool writable;
};

static struct readiness readiness[MAX_CONNS];

static void collect_events(int epoll_fd, bool wait)
{
	struct epoll_event events[MAX_EVENTS];
	int count = epoll_wait(epoll_fd, events, MAX_EVENTS, wait ? -1 : 0);
	int i;

	if (count < 0 && errno != EINTR)
		err(1, "epoll_wait");
	for (i = 0; i < count; i++) {
		struct readiness *ready = events[i].data.ptr;

		if (events[i].events & (EPOLLIN | EPOLLERR | EPOLLHUP))
			ready->readable = true;
		if (events[i].events & (EPOLLOUT | EPOLLERR | EPOLLHUP))
			ready->writable = true;
	}
}

/* One call each way at most, so that no connection starves. False if idle. */
static bool take_turn(struct conn *conn, struct readiness *ready)
{
	bool can_send = ready->writable && plan_sendable(conn);
	bool can_receive = ready->readable && plan_receivable(conn);

	if (can_send)
		ready->writable = io_send(conn);
	if (can_receive)
		ready->readable = io_receive(conn);
	return can_send || can_receive;
}

void epoll_work(struct conn *conns)
{
	int epoll_fd = epoll_create1(0);
	bool unfinished = true;
	bool busy = true;
	unsigned int i;

	if (epoll_fd < 0)
		err(1, "epoll_create1");
	for (i = 0; i < opt.conns; i++) {
		struct epoll_event event = {
			.events = EPOLLIN | EPOLLOUT | EPOLLET,
			.data.ptr = &readiness[i],
		};

		socket_set_nonblocking(conns[i].fd, true);
		if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, conns[i].fd, &event))
			err(1, "epoll_ctl");
	}

	while (unfinished) {
		collect_events(epoll_fd, !busy);
		unfinished = false;
		busy = false;
		for (i = 0; i < opt.conns; i++) {
			if (!plan_advance(&conns[i]))
				continue;
			unfinished = true;
			busy |= take_turn(&conns[i], &readiness[i]);
		}
	}

	close(epoll_fd);
	for (i = 0; i < opt.conns; i++)
		socket_set_nonblocking(conns[i].fd, false);
}
