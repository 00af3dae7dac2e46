// SPDX-License-Identifier: GPL-2.0
/* Repeats one request on many connections, and checks every reply. Both are texts in files. */

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "meter.h"
#include "parse.h"
#include "traffic.h"

#define MAX_TEXT	4096
#define MAX_EVENTS	64
#define STALL_MS	60000
#define RETRY_US	10000
/* In an expected text, this stands for any byte. */
#define ANY		'?'

struct text {
	char bytes[MAX_TEXT];
	size_t len;
};

struct text_conn {
	int fd;
	size_t got;
	uint64_t since;
	uint64_t replies;
};

static struct text outgoing, expected;
static struct text_conn conns[MAX_CONNS];
static bool serving;
static uint64_t replies, broken;
static int epoll_fd;

static void watch(int operation, struct text_conn *conn, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = conn };

	if (epoll_ctl(epoll_fd, operation, conn->fd, &event))
		err(1, "epoll_ctl");
}

static void start(struct text_conn *conn)
{
	struct pollfd writable = { .events = POLLOUT };

	conn->since = now_ns();
	conn->got = 0;
	for (;;) {
		conn->fd = socket_open(SOCK_NONBLOCK);
		if (!connect(conn->fd, (struct sockaddr *)&opt.addr, sizeof(opt.addr)) ||
		    errno == EINPROGRESS)
			break;
		if (!opt.faulty || now_ns() - conn->since > STALL_MS * 1000000ULL)
			err(1, "connect");
		close(conn->fd);
		usleep(RETRY_US);
	}
	/* Hundreds of handshakes at once would time out on a slow machine. */
	writable.fd = conn->fd;
	if (!opt.per_conn && poll(&writable, 1, STALL_MS) != 1)
		errx(1, "no connection after %d s", STALL_MS / 1000);
	watch(EPOLL_CTL_ADD, conn, EPOLLOUT);
}

static void finish(struct text_conn *conn)
{
	close(conn->fd);
	if (serving)
		free(conn);
	else
		start(conn);
}

static void lose(struct text_conn *conn, const char *cause)
{
	if (!serving && !opt.faulty)
		errx(1, "a connection broke: %s", cause);
	broken++;
	finish(conn);
}

static void send_text(struct text_conn *conn)
{
	ssize_t sent = send(conn->fd, outgoing.bytes, outgoing.len, MSG_NOSIGNAL);

	if (sent != (ssize_t)outgoing.len)
		lose(conn, sent < 0 ? strerror(errno) : "a short send");
}

static void text_received(struct text_conn *conn)
{
	conn->got = 0;
	if (!serving) {
		uint64_t now = now_ns();

		meter_note_latency(now - conn->since);
		conn->since = now;
		conn->replies++;
		replies++;
	}
	if (!serving && opt.per_conn)
		finish(conn);
	else
		send_text(conn);
}

static void receive(struct text_conn *conn)
{
	char bytes[MAX_TEXT];
	ssize_t got = recv(conn->fd, bytes, sizeof(bytes), 0);

	/* Even under faults: the server ends a connection only after we have. */
	if (!got && !serving)
		errx(1, "a connection ended without its reply, and without an error");
	if (got <= 0) {
		if (!got || errno != EAGAIN)
			lose(conn, got ? strerror(errno) : "the peer closed it");
		return;
	}
	for (ssize_t i = 0; i < got; i++, conn->got++) {
		if (conn->got == expected.len ||
		    (expected.bytes[conn->got] != ANY && expected.bytes[conn->got] != bytes[i]))
			errx(1, "wrong byte at offset %zu: %.*s", conn->got, (int)got, bytes);
	}
	if (conn->got == expected.len)
		text_received(conn);
}

static void accept_one(int listener)
{
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
	struct text_conn *conn;

	if (fd < 0)
		return;
	conn = calloc(1, sizeof(*conn));
	if (!conn)
		err(1, "calloc");
	conn->fd = fd;
	watch(EPOLL_CTL_ADD, conn, EPOLLIN);
}

static void handle_events(void)
{
	struct epoll_event events[MAX_EVENTS];
	int count = epoll_wait(epoll_fd, events, MAX_EVENTS, serving ? -1 : STALL_MS);

	if (!count)
		errx(1, "nothing moved for %d s", STALL_MS / 1000);
	for (int i = 0; i < count; i++) {
		struct text_conn *conn = events[i].data.ptr;

		if (serving && conn == conns) {
			accept_one(conn->fd);
		} else if (events[i].events & EPOLLOUT) {
			watch(EPOLL_CTL_MOD, conn, EPOLLIN);
			send_text(conn);
		} else {
			receive(conn);
		}
	}
}

static void run_server(int listener)
{
	conns->fd = listener;
	socket_set_nonblocking(listener, true);
	watch(EPOLL_CTL_ADD, conns, EPOLLIN);
	puts("listening");
	fflush(stdout);
	for (;;)
		handle_events();
}

/* Returns how long it really took. */
static double run_for(double duration)
{
	uint64_t started = now_ns();

	while (now_ns() - started < duration * 1e9)
		handle_events();
	return (now_ns() - started) / 1e9;
}

static void run_client(void)
{
	unsigned int i;
	double timed;

	for (i = 0; i < opt.conns; i++)
		start(&conns[i]);
	for (i = 0; i < opt.conns; i++)
		while (!conns[i].replies)
			handle_events();
	run_for(opt.warmup);
	while (opt.until_file && access(opt.until_file, F_OK))
		handle_events();

	for (i = 0; i < opt.conns; i++)
		conns[i].replies = 0;
	replies = 0;
	meter_open();
	timed = run_for(opt.seconds);
	meter_close();

	/* A connection that hangs must not hide behind those that work. */
	for (i = 0; opt.faulty && i < opt.conns; i++) {
		while (!conns[i].replies) {
			if (now_ns() - conns[i].since > STALL_MS * 1000000ULL)
				errx(1, "a connection has had no reply for %d s", STALL_MS / 1000);
			handle_events();
		}
	}

	for (i = 0; i < opt.conns; i++)
		meter_note_share(conns[i].replies);
	printf("result conns=%u broken=%" PRIu64 " seconds=%.6f messages=%" PRIu64
	       " messages_per_sec=%.1f", opt.conns, broken, timed, replies, replies / timed);
	meter_print();
	putchar('\n');
}

static void read_text(const char *path, struct text *text)
{
	int fd = open(path, O_RDONLY);
	ssize_t len = fd < 0 ? -1 : read(fd, text->bytes, MAX_TEXT);

	if (len < 0)
		err(EXIT_USAGE, "cannot read %s", path);
	if (!len || len == MAX_TEXT)
		errx(EXIT_USAGE, "%s must have from 1 to %d bytes", path, MAX_TEXT - 1);
	text->len = len;
	close(fd);
}

void texts_run(int listener)
{
	serving = listener != NO_LISTENER;
	read_text(opt.request_file, serving ? &expected : &outgoing);
	read_text(opt.reply_file, serving ? &outgoing : &expected);

	epoll_fd = epoll_create1(0);
	if (epoll_fd < 0)
		err(1, "epoll_create1");
	if (serving)
		run_server(listener);
	else
		run_client();
}
