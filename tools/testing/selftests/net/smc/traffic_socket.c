// SPDX-License-Identifier: GPL-2.0
/* Making connections. */

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "traffic.h"

#define RETRY_SECONDS 0.05

void socket_set_nagle(int fd, bool on)
{
	int no_delay = !on;

	if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &no_delay, sizeof(no_delay)))
		err(1, "TCP_NODELAY");
}

int socket_open(int flags)
{
	int fd = socket(opt.ipproto || opt.tcp ? AF_INET : AF_SMC, SOCK_STREAM | flags,
			opt.ipproto ? INET_PROTO_SMC : 0);

	if (fd < 0)
		err(1, "cannot open an SMC socket");
	if (opt.busy_poll && setsockopt(fd, SOL_SOCKET, SO_BUSY_POLL, &opt.busy_poll, sizeof(int)))
		err(1, "SO_BUSY_POLL");
	if (opt.mode == MODE_SHAPE)
		socket_set_nagle(fd, opt.nagle);
	return fd;
}

void socket_set_nonblocking(int fd, bool on)
{
	int value = on;

	if (ioctl(fd, FIONBIO, &value))
		err(1, "FIONBIO");
}

int socket_listen(void)
{
	socklen_t len = sizeof(opt.addr);
	int fd = socket_open(0);
	int on = 1;

	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    bind(fd, (struct sockaddr *)&opt.addr, len) || listen(fd, MAX_CONNS) ||
	    getsockname(fd, (struct sockaddr *)&opt.addr, &len))
		err(1, "cannot listen on port %u", ntohs(opt.addr.sin_port));
	return fd;
}

int socket_accept(int listener)
{
	int fd = accept(listener, NULL, NULL);

	if (fd < 0)
		err(1, "accept");
	return fd;
}

/* Sets fail-nth for each per-CPU worker. Returns whether one had counted down. */
static bool set_workers_fail_nth(unsigned int nth)
{
	static unsigned int last_worker;
	bool counted_down = false;
	glob_t tasks;

	if (glob("/proc/[0-9]*/comm", 0, NULL, &tasks))
		errx(1, "cannot list the tasks");
	for (size_t i = 0; i < tasks.gl_pathc; i++) {
		FILE *file = fopen(tasks.gl_pathv[i], "r");
		unsigned int cpu, id;
		char path[64], left;
		int knob, fields;

		if (!file)
			continue;
		fields = fscanf(file, "kworker/%u:%u", &cpu, &id);
		fclose(file);
		id = atoi(tasks.gl_pathv[i] + strlen("/proc/"));
		/* One that has started since was never set, and reads as 0 too. */
		if (fields != 2 || (!nth && id > last_worker))
			continue;
		last_worker = nth && id > last_worker ? id : last_worker;
		snprintf(path, sizeof(path), "/proc/%u/fail-nth", id);
		knob = open(path, O_RDWR);
		if (knob < 0 || pread(knob, &left, 1, 0) != 1 || dprintf(knob, "%u", nth) < 0)
			err(1, "--fail-nth needs CONFIG_FAULT_INJECTION");
		close(knob);
		counted_down |= left == '0';
	}
	globfree(&tasks);
	return counted_down;
}

/* Returns 0 or an errno. With --fail-nth, that allocation of the handshake fails. */
static int connect_once(int fd)
{
	int error = 0;

	if (opt.fail_nth)
		set_workers_fail_nth(opt.fail_nth);
	if (connect(fd, (struct sockaddr *)&opt.addr, sizeof(opt.addr)))
		error = errno;
	if (opt.fail_nth)
		warnx("%s allocation failed", set_workers_fail_nth(0) ? "an" : "no");
	return error;
}

/* Returns 0 or an errno. With --epoll the handshake runs in the background. */
static int try_connect(int fd)
{
	struct pollfd writable = { .fd = fd, .events = POLLOUT };
	socklen_t len = sizeof(int);
	int error;

	socket_set_nonblocking(fd, opt.epoll);
	error = connect_once(fd);
	if (error == EINPROGRESS &&
	    (poll(&writable, 1, -1) < 0 || getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &len)))
		error = errno;
	socket_set_nonblocking(fd, false);
	return error;
}

int socket_connect(void)
{
	/* A server that runs apart from us may not be there yet. */
	static bool server_seen;

	for (;;) {
		int fd = socket_open(0);
		int error = try_connect(fd);

		if (!error) {
			server_seen = true;
			return fd;
		}
		errno = error;
		if (opt.role == ROLE_PAIR || server_seen ||
		    (error != ECONNREFUSED && error != EHOSTUNREACH))
			err(1, "connect");
		close(fd);
		sleep_seconds(RETRY_SECONDS);
	}
}
