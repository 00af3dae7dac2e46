// SPDX-License-Identifier: GPL-2.0
/* The steps of a process that holds one end, and whose peer is another process. */

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "diag.h"
#include "steps.h"

/* How long the other machine may take to boot. */
#define MEETING_SECONDS	300
#define RETRY_MS	50
#define ECHO_SIZE	1000
#define ECHO_BACKLOG	128

/* The peer may start later. From then on, this end's calls block. */
const char *do_meet(struct end *end, const char *unused)
{
	struct diag_socket found;
	static char text[64];

	alarm(MEETING_SECONDS);
	if (only == SERVER) {
		start_listening(1);
		end->fd = accept(listener.fd, NULL, NULL);
		if (end->fd < 0)
			return outcome(-1);
		close(listener.fd);
	}
	while (only != SERVER && dial(end)) {
		if (errno != ECONNREFUSED && errno != EHOSTUNREACH)
			return outcome(-1);
		close(end->fd);
		end->fd = new_socket();
		poll(NULL, 0, RETRY_MS);
	}
	alarm(0);
	end->blocks = true;
	if (carrier == ONLY_TCP)
		return "ok";

	/* An earlier connection may still be on the port, so a census will not do. */
	diag_find(&end->fd, &found, 1);
	if (found.transport == (carrier == FALLBACK ? TRANSPORT_TCP : wired_transport()))
		return "ok";
	snprintf(text, sizeof(text), "%s (reason 0x%08x, peer's 0x%08x)",
		 transport_name(found.transport), found.reason, found.peer_reason);
	return text;
}

const char *do_echo(struct end *end, const char *unused)
{
	const char *result;

	end->peer = end;
	events(end, POLLOUT, PATIENCE_MS);
	result = send_up_to(end, ECHO_SIZE, PATIENCE_MS);
	return strcmp(result, "ok") ? result : receive_up_to(end, ECHO_SIZE);
}

/* It never asks how connect() went, which keeps a preloaded library from knowing. */
const char *do_call(struct end *end, const char *unused)
{
	fcntl(end->fd, F_SETFL, O_NONBLOCK);
	/* With Fast Open, it succeeds at once. */
	if (dial(end) && errno != EINPROGRESS)
		return outcome(-1);
	return do_echo(end, NULL);
}

static void watch(int epoll_fd, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };

	if (fd < 0 || epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event))
		err(1, "cannot take a connection");
}

void serve_echoes(const char *unused)
{
	int epoll_fd = epoll_create1(0);
	struct epoll_event event;
	char message[ECHO_SIZE];
	ssize_t size;

	start_listening(ECHO_BACKLOG);
	watch(epoll_fd, listener.fd);
	puts("ready");
	for (;;) {
		if (epoll_wait(epoll_fd, &event, 1, -1) != 1)
			continue;
		if (event.data.fd == listener.fd) {
			watch(epoll_fd, accept(listener.fd, NULL, NULL));
			continue;
		}
		size = read(event.data.fd, message, sizeof(message));
		if (size <= 0 || send(event.data.fd, message, size, 0) != size)
			close(event.data.fd);
	}
}

void hold(const char *unused)
{
	sigset_t go;

	sigemptyset(&go);
	sigaddset(&go, SIGUSR1);
	sigprocmask(SIG_BLOCK, &go, NULL);
	puts("ready");
	while (sigwaitinfo(&go, NULL) < 0)
		;
}
