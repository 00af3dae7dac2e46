// SPDX-License-Identifier: GPL-2.0
/* One shape of requests and replies, with only the calls that a simple program would make. */

#include <inttypes.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "meter.h"
#include "traffic.h"

#define MAX_FDS		4096
#define READ_SIZE	(256 << 10)
/* Operations between two looks at the clock. */
#define STRIDE		16
/* For the spare link, and the keys of the new connections. */
#define SETTLE_US	100000
#define STALL_SECONDS	120

/* By descriptor: the bytes of each direction, and the whole messages that came. */
static struct {
	uint64_t sent, received, messages;
} streams[MAX_FDS];

static int conns[MAX_SHAPE_CONNS], nr_open, epoll_fd;
/* One-way traffic: the server signals the descriptor when it has had so many bytes. */
static uint64_t *awaited;
static int arrived_fd;

/* A lone connection that lasts is read with no epoll, as a simple program would. */
static bool is_lone(void)
{
	return opt.conns == 1 && !opt.per_conn;
}

static int track(int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };

	if (fd < 0 || fd >= MAX_FDS)
		err(1, "no descriptor for a connection");
	memset(&streams[fd], 0, sizeof(streams[fd]));
	if (!is_lone() && epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event))
		err(1, "epoll_ctl");
	return fd;
}

static void handle_readable(void (*handle)(int fd))
{
	struct epoll_event events[MAX_SHAPE_CONNS];
	int count;

	if (is_lone()) {
		handle(conns[0]);
		return;
	}
	count = epoll_wait(epoll_fd, events, MAX_SHAPE_CONNS, -1);
	if (count < 0)
		err(1, "epoll_wait");
	for (int i = 0; i < count; i++)
		handle(events[i].data.fd);
}

static void transmit(int fd, size_t len, bool from_file)
{
	while (len) {
		off_t at = streams[fd].sent % PATTERN_LONG_PERIOD;
		ssize_t sent = from_file ? sendfile(fd, pattern_fd, &at, len) :
					   write(fd, pattern + at, len);

		if (sent <= 0)
			err(1, "cannot send");
		streams[fd].sent += sent;
		len -= sent;
	}
}

static size_t receive(int fd)
{
	static char bytes[READ_SIZE];
	ssize_t got = read(fd, bytes, sizeof(bytes));

	if (got < 0)
		err(1, "read");
	if (memcmp(bytes, pattern + streams[fd].received % PATTERN_LONG_PERIOD, got))
		errx(1, "wrong bytes after offset %" PRIu64, streams[fd].received);
	streams[fd].received += got;
	return got;
}

/* Takes one message of that size, if all of it has come. */
static bool take_message(int fd, uint64_t size)
{
	if (streams[fd].received < (streams[fd].messages + 1) * size)
		return false;
	streams[fd].messages++;
	return true;
}

static int listener;

static void serve(int fd)
{
	static uint64_t total;
	static int newest;
	size_t got;

	if (fd == listener) {
		newest = track(accept(listener, NULL, NULL));
		return;
	}
	got = receive(fd);
	total += got;
	if (!got && is_lone())
		errx(1, "the client closed its connection");
	if (!got)
		close(fd);
	else if (!opt.reply && total == __atomic_load_n(awaited, __ATOMIC_ACQUIRE))
		eventfd_write(arrived_fd, 1);
	while (got && opt.reply && take_message(fd, opt.sizes[0] * opt.parts))
		transmit(opt.elsewhere ? newest : fd, opt.reply, opt.sendfile);
}

static void run_server(void)
{
	conns[0] = track(is_lone() ? accept(listener, NULL, NULL) : listener);
	for (;;)
		handle_readable(serve);
}

static uint64_t operations, dialed;

static int dial(void)
{
	int fd = socket_open(0);

	if (connect(fd, (struct sockaddr *)&opt.addr, sizeof(opt.addr)))
		err(1, "connect");
	dialed++;
	return track(fd);
}

static void request(int fd)
{
	for (unsigned int i = 0; i < opt.parts; i++)
		transmit(fd, opt.sizes[0], false);
}

static void take_replies(int fd)
{
	if (!receive(fd))
		errx(1, "the server closed a connection");
	while (take_message(fd, opt.reply)) {
		operations++;
		if (streams[fd].messages == opt.per_conn) {
			close(fd);
			fd = dial();
		}
		request(opt.elsewhere ? conns[0] : fd);
	}
}

static void write_round(void)
{
	for (int i = 0; i < nr_open; i++)
		request(conns[i]);
	operations += nr_open;
}

/* What was written counts only once it has been read. */
static void write_last_round(void)
{
	eventfd_t arrived;

	__atomic_store_n(awaited, (operations + nr_open) * opt.sizes[0] * opt.parts,
			 __ATOMIC_RELEASE);
	write_round();
	/* Or the time would include one delayed ACK. */
	for (int i = 0; opt.nagle && i < nr_open; i++) {
		socket_set_nagle(conns[i], false);
		socket_set_nagle(conns[i], true);
	}
	if (eventfd_read(arrived_fd, &arrived))
		err(1, "eventfd");
}

/* Returns how long it really took. */
static double run_for(double seconds)
{
	uint64_t started = now_ns();

	alarm(seconds + STALL_SECONDS);
	do {
		for (uint64_t until = operations + STRIDE; operations < until;) {
			if (opt.reply)
				handle_readable(take_replies);
			else
				write_round();
		}
	} while (now_ns() - started < seconds * 1e9);
	if (!opt.reply)
		write_last_round();
	return (now_ns() - started) / 1e9;
}

static void run_client(void)
{
	uint64_t before;
	double timed;

	while (nr_open < (int)opt.conns)
		conns[nr_open++] = dial();
	usleep(SETTLE_US);
	for (int i = 0; opt.reply && i < (opt.elsewhere ? 1 : nr_open); i++)
		for (unsigned int ahead = 0; ahead < opt.depth; ahead++)
			request(conns[i]);
	run_for(opt.warmup);

	before = operations;
	dialed = 0;
	meter_open();
	timed = run_for(opt.seconds);
	meter_close();
	operations -= before;
	printf("result conns=%u dialed=%" PRIu64 " seconds=%.6f messages=%" PRIu64
	       " messages_per_sec=%.1f\n", opt.conns, dialed, timed, operations,
	       operations / timed);
}

void shape_prepare(void)
{
	pattern_init(PATTERN_LONG_PERIOD, PATTERN_MAX_CHUNK);
	awaited = mmap(NULL, sizeof(*awaited), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		       -1, 0);
	arrived_fd = eventfd(0, 0);
	if (awaited == MAP_FAILED || arrived_fd < 0)
		err(1, "cannot share a counter");
}

void shape_run(int listening)
{
	listener = listening;
	epoll_fd = epoll_create1(0);
	if (listener == NO_LISTENER)
		run_client();
	else
		run_server();
}
