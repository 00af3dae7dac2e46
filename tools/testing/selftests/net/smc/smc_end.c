// SPDX-License-Identifier: GPL-2.0
/* One end of one connection, which a script leads step by step through a FIFO. */

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "diag.h"
#include "parse.h"

#define CHUNK		65536
#define MEETING_SECONDS	300
#define STEP_SECONDS	30
#define RETRY_US	50000

static struct sockaddr_in addr = { .sin_family = AF_INET };
static int family = AF_SMC;
static enum transport expected = TRANSPORT_SMCR;
static int fd;
static uint64_t sent, received;

/* Never 0, and different on each lap of a ring buffer and for each port. */
static uint8_t byte_at(uint64_t offset)
{
	return 1 + (offset + offset / 251 + ntohs(addr.sin_port)) % 251;
}

static void on_alarm(int signal)
{
	static const char text[] = "smc_end: nothing moved\n";

	(void)!write(STDERR_FILENO, text, sizeof(text) - 1);
	_exit(1);
}

static int open_socket(void)
{
	int opened = socket(family, SOCK_STREAM, 0);

	if (opened < 0)
		err(1, "socket");
	return opened;
}

static void accept_one(void)
{
	int listener = open_socket();
	int on = 1;

	if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    bind(listener, (struct sockaddr *)&addr, sizeof(addr)) || listen(listener, 1))
		err(1, "cannot listen on port %u", ntohs(addr.sin_port));
	fd = accept(listener, NULL, NULL);
	if (fd < 0)
		err(1, "accept");
	close(listener);
}

static void connect_one(void)
{
	for (;;) {
		fd = open_socket();
		if (!connect(fd, (struct sockaddr *)&addr, sizeof(addr)))
			return;
		if (errno != ECONNREFUSED && errno != EHOSTUNREACH)
			err(1, "connect");
		close(fd);
		usleep(RETRY_US);
	}
}

static void clear_if_expected(const struct diag_socket *sock, void *arg)
{
	unsigned long long *inode = arg;

	if (sock->inode == *inode && sock->transport == expected)
		*inode = 0;
}

static void prove_transport(void)
{
	unsigned long long inode;
	struct stat st;

	if (fstat(fd, &st))
		err(1, "fstat");
	inode = st.st_ino;
	diag_for_each(clear_if_expected, &inode);
	if (inode)
		errx(1, "the connection is not %s", transport_name(expected));
}

static void send_bytes(uint64_t count)
{
	uint8_t bytes[CHUNK];

	while (count) {
		ssize_t len = count < CHUNK ? count : CHUNK;

		for (ssize_t i = 0; i < len; i++)
			bytes[i] = byte_at(sent + i);
		len = send(fd, bytes, len, MSG_NOSIGNAL);
		if (len < 0)
			err(1, "send at offset %" PRIu64, sent);
		sent += len;
		count -= len;
	}
}

/* One recv(), whose bytes are checked. */
static ssize_t receive_some(uint64_t limit)
{
	uint8_t bytes[CHUNK];
	ssize_t got = recv(fd, bytes, limit < CHUNK ? limit : CHUNK, 0);

	for (ssize_t i = 0; i < got; i++, received++)
		if (bytes[i] != byte_at(received))
			errx(1, "wrong byte at offset %" PRIu64, received);
	return got;
}

static void receive_bytes(uint64_t count)
{
	while (count) {
		ssize_t got = receive_some(count);

		if (got < 0)
			err(1, "recv at offset %" PRIu64, received);
		if (!got)
			errx(1, "the stream ended at offset %" PRIu64, received);
		count -= got;
	}
}

static void expect_end(void)
{
	ssize_t got = receive_some(CHUNK);

	if (got < 0)
		err(1, "no clean end at offset %" PRIu64, received);
	if (got)
		errx(1, "bytes follow the end");
}

static void expect_error(int expected_errno)
{
	ssize_t got;

	do
		got = receive_some(CHUNK);
	while (got > 0);
	if (!got)
		errx(1, "a clean end at offset %" PRIu64 ", and no error", received);
	if (errno != expected_errno)
		err(1, "no %s at offset %" PRIu64, strerrorname_np(expected_errno), received);
}

static void keep_alive(void)
{
	int one = 1, probes = 3;

	if (setsockopt(fd, SOL_TCP, TCP_KEEPIDLE, &one, sizeof(one)) ||
	    setsockopt(fd, SOL_TCP, TCP_KEEPINTVL, &one, sizeof(one)) ||
	    setsockopt(fd, SOL_TCP, TCP_KEEPCNT, &probes, sizeof(probes)) ||
	    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &one, sizeof(one)))
		err(1, "cannot turn keepalives on");
}

static void take_step(const char *step)
{
	if (!strncmp(step, "send=", 5)) {
		send_bytes(parse_number("send", step + 5, 1, UINT32_MAX));
	} else if (!strncmp(step, "recv=", 5)) {
		receive_bytes(parse_number("recv", step + 5, 1, UINT32_MAX));
	} else if (!strcmp(step, "end")) {
		expect_end();
	} else if (!strcmp(step, "reset")) {
		expect_error(ECONNRESET);
	} else if (!strcmp(step, "timeout")) {
		expect_error(ETIMEDOUT);
	} else if (!strcmp(step, "keepalive")) {
		keep_alive();
	} else if (!strcmp(step, "shutdown")) {
		if (shutdown(fd, SHUT_WR))
			err(1, "shutdown");
	} else if (!strcmp(step, "exit")) {
		if (close(fd))
			err(1, "close");
		exit(0);
	} else if (!strncmp(step, "say=", 4)) {
		puts(step + 4);
	} else {
		errx(EXIT_USAGE, "there is no step '%s'", step);
	}
}

int main(int argc, char **argv)
{
	char step[64];
	FILE *fifo;

	if (argc == 6 && !strcmp(argv[5], "tcp"))
		family = AF_INET;
	else if (argc == 6 && !strcmp(argv[5], "fallback"))
		expected = TRANSPORT_TCP;
	if (argc != 5 + (family == AF_INET || expected == TRANSPORT_TCP) ||
	    (strcmp(argv[1], "server") && strcmp(argv[1], "client")) ||
	    inet_pton(AF_INET, argv[2], &addr.sin_addr) != 1)
		errx(EXIT_USAGE,
		     "usage: server|client ADDR PORT FIFO [tcp|fallback]; see the README");
	addr.sin_port = htons(parse_number("PORT", argv[3], 1, UINT16_MAX));
	/* For writing too, so that it does not end with each writer. */
	fifo = fopen(argv[4], "r+");
	if (!fifo)
		err(EXIT_USAGE, "cannot open %s", argv[4]);
	if (asprintf(&program_invocation_short_name, "smc_end %s %s", argv[1], argv[3]) < 0)
		err(1, "asprintf");
	setlinebuf(stdout);
	signal(SIGALRM, on_alarm);

	puts("started");
	alarm(MEETING_SECONDS);
	if (!strcmp(argv[1], "server"))
		accept_one();
	else
		connect_one();
	if (family == AF_SMC)
		prove_transport();

	while (alarm(0), fscanf(fifo, "%63s", step) == 1) {
		alarm(STEP_SECONDS);
		take_step(step);
	}
	errx(1, "cannot read %s", argv[4]);
}
