// SPDX-License-Identifier: GPL-2.0
/*
 * Takes both ends of some connections through the steps on its command line,
 * and checks what each step gives. README lists the steps.
 */

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "diag.h"
#include "parse.h"
#include "steps.h"

#define COUNT(array)	(sizeof(array) / sizeof((array)[0]))
#define CHUNK		65536
/* A prime, so that bytes left from an earlier lap of a ring buffer never match. */
#define PERIOD		131071
/* A socket that has had no room for this long is full. */
#define FULL_MS		300
#define SMALL_WRITE	64
#define NO_MEMORY	0x01010000
/* TCP_RTO_MAX_MS is only in the headers of Linux 6.15 and later */
#define RTO_MAX_MS	44

struct sockaddr_in address = { .sin_family = AF_INET };
struct end listener = { .fd = -1 }, clients[MAX_CONNS], servers[MAX_CONNS];
unsigned int conns;

static enum { ONLY_TCP, ONLY_SMCR, SMCR_OR_NO_MEMORY, FALLBACK, ANY } carrier;
static uint32_t fallback_reason = NO_MEMORY;
/* 'c' or 's' if we hold only that end. */
static char only;
static bool listening;
static unsigned char pattern[PERIOD + CHUNK];
static double last_step_seconds;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static const char *outcome(long status)
{
	return status < 0 ? strerrorname_np(errno) : "ok";
}

static int events(const struct end *end, int wanted, int milliseconds)
{
	struct pollfd entry = { .fd = end->fd, .events = wanted };

	if (poll(&entry, 1, milliseconds) < 0)
		err(1, "poll");
	return entry.revents;
}

const unsigned char *pattern_at(const struct end *sender, size_t offset)
{
	return pattern + (sender->origin + offset) % PERIOD;
}

static const char *send_up_to(struct end *end, size_t left, int milliseconds)
{
	while (left) {
		ssize_t sent = send(end->fd, pattern_at(end, end->sent),
				    left < CHUNK ? left : CHUNK, MSG_DONTWAIT);

		if (sent >= 0) {
			end->sent += sent;
			left -= sent;
		} else if (errno != EAGAIN || !events(end, POLLOUT, milliseconds)) {
			return outcome(sent);
		}
	}
	return "ok";
}

static const char *receive_up_to(struct end *end, size_t left)
{
	static unsigned char buffer[CHUNK];

	while (left) {
		ssize_t got;

		events(end, POLLIN, PATIENCE_MS);
		got = recv(end->fd, buffer, left < CHUNK ? left : CHUNK, MSG_DONTWAIT);
		if (got <= 0)
			return got ? outcome(got) : "EOF";
		if (memcmp(buffer, pattern_at(end->peer, end->received), got))
			errx(1, "a wrong byte after offset %zu", end->received);
		end->received += got;
		left -= got;
	}
	return "ok";
}

static size_t parse_bytes(const char *text)
{
	return parse_number("the number of bytes", text, 1, SIZE_MAX);
}

static const char *do_send(struct end *end, const char *bytes)
{
	return send_up_to(end, parse_bytes(bytes), PATIENCE_MS);
}

static const char *do_fill(struct end *end, const char *unused)
{
	const char *result = send_up_to(end, SIZE_MAX, FULL_MS);

	return strcmp(result, "EAGAIN") ? result : "ok";
}

static const char *do_writes(struct end *end, const char *count)
{
	const char *result = "ok";

	for (int n = parse_number("the writes", count, 1, CHUNK); n && !strcmp(result, "ok"); n--)
		result = send_up_to(end, SMALL_WRITE, PATIENCE_MS);
	return result;
}

static const char *do_ahead(struct end *end, const char *range)
{
	size_t ahead = end->sent - end->peer->received;
	char *most = strdupa(range);
	size_t least = parse_bytes(strsep(&most, "-"));
	static char result[24];

	snprintf(result, sizeof(result), "%zu", ahead);
	return ahead >= least && ahead <= parse_bytes(most ?: "") ? "ok" : result;
}

static const char *do_recv(struct end *end, const char *bytes)
{
	return receive_up_to(end, parse_bytes(bytes));
}

static const char *do_drain(struct end *end, const char *unused)
{
	const char *ending = receive_up_to(end, SIZE_MAX);
	static char result[40];

	snprintf(result, sizeof(result), "%s,%s",
		 end->received == end->peer->sent ? "whole" : "part", ending);
	return result;
}

static const char *do_try_send(struct end *end, const char *unused)
{
	return send_up_to(end, 1, 0);
}

static const char *do_try_recv(struct end *end, const char *unused)
{
	return outcome(recv(end->fd, &(char){ 0 }, 1, MSG_DONTWAIT | MSG_PEEK));
}

static void limit_blocking(const struct end *end, int option)
{
	struct timeval patience = { .tv_sec = PATIENCE_MS / 1000 };

	if (setsockopt(end->fd, SOL_SOCKET, option, &patience, sizeof(patience)))
		err(1, "cannot set a time-out");
}

static const char *do_block_recv(struct end *end, const char *unused)
{
	ssize_t got;

	limit_blocking(end, SO_RCVTIMEO);
	got = recv(end->fd, &(char){ 0 }, 1, MSG_PEEK);
	return got ? outcome(got) : "EOF";
}

static const char *do_block_send(struct end *end, const char *unused)
{
	ssize_t sent;

	limit_blocking(end, SO_SNDTIMEO);
	while ((sent = send(end->fd, pattern_at(end, end->sent), CHUNK, 0)) > 0)
		end->sent += sent;
	return outcome(sent);
}

static const char *do_trickle(struct end *end, const char *seconds)
{
	const char *result = "ok";

	for (int left = 5 * parse_number("the time", seconds, 1, 3600); left; left--) {
		result = send_up_to(end, 10, 0);
		if (strcmp(result, "ok"))
			break;
		poll(NULL, 0, 200);
	}
	return result;
}

static const char *do_unread(struct end *end, const char *unused)
{
	return outcome(ioctl(end->fd, FIONREAD, &(int){ 0 }));
}

static const char *do_close(struct end *end, const char *unused)
{
	return outcome(close(end->fd));
}

/* The socket's last owner is a process that exits. */
static const char *do_exit(struct end *end, const char *unused)
{
	pid_t owner = fork();

	if (owner < 0)
		err(1, "fork");
	if (!owner)
		pause();
	close(end->fd);
	kill(owner, SIGKILL);
	return outcome(waitpid(owner, NULL, 0));
}

static const char *do_shut_wr(struct end *end, const char *unused)
{
	return outcome(shutdown(end->fd, SHUT_WR));
}

static const char *do_shut_rdwr(struct end *end, const char *unused)
{
	return outcome(shutdown(end->fd, SHUT_RDWR));
}

static const char *do_linger(struct end *end, const char *seconds)
{
	struct linger linger = { 1, parse_number("the time to linger", seconds, 0, 3600) };

	return outcome(setsockopt(end->fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)));
}

static const char *do_cork(struct end *end, const char *value)
{
	int on = !value || strcmp(value, "off");

	return outcome(setsockopt(end->fd, IPPROTO_TCP, TCP_CORK, &on, sizeof(on)));
}

static const char *set_number(struct end *end, int level, int option, const char *text)
{
	int value = parse_number("the option's value", text, 1, INT32_MAX);

	return outcome(setsockopt(end->fd, level, option, &value, sizeof(value)));
}

static const char *do_rto_max(struct end *end, const char *milliseconds)
{
	return set_number(end, IPPROTO_TCP, RTO_MAX_MS, milliseconds);
}

static const char *do_user_timeout(struct end *end, const char *milliseconds)
{
	return set_number(end, IPPROTO_TCP, TCP_USER_TIMEOUT, milliseconds);
}

/* IDLE,INTERVAL,COUNT or "off" */
static const char *do_keepalive(struct end *end, const char *settings)
{
	static const int options[] = { TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT };
	int on = !!strcmp(settings, "off");
	char *rest = strdupa(settings);

	for (size_t i = 0; on && i < COUNT(options); i++)
		if (strcmp(set_number(end, SOL_TCP, options[i], strsep(&rest, ",") ?: ""), "ok"))
			return outcome(-1);
	return outcome(setsockopt(end->fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on)));
}

static const char *do_sndbuf(struct end *end, const char *bytes)
{
	return set_number(end, SOL_SOCKET, SO_SNDBUFFORCE, bytes);
}

static const char *do_rcvbuf(struct end *end, const char *bytes)
{
	return set_number(end, SOL_SOCKET, SO_RCVBUFFORCE, bytes);
}

static const char *do_notsent_lowat(struct end *end, const char *bytes)
{
	return set_number(end, IPPROTO_TCP, TCP_NOTSENT_LOWAT, bytes);
}

static const char *do_busy_poll(struct end *end, const char *microseconds)
{
	return set_number(end, SOL_SOCKET, SO_BUSY_POLL, microseconds);
}

static const char *do_prefer_busy(struct end *end, const char *unused)
{
	return outcome(setsockopt(end->fd, SOL_SOCKET, SO_PREFER_BUSY_POLL, &(int){ 1 },
				  sizeof(int)));
}

static const char *do_error(struct end *end, const char *unused)
{
	socklen_t len = sizeof(int);
	int error;

	if (getsockopt(end->fd, SOL_SOCKET, SO_ERROR, &error, &len))
		err(1, "SO_ERROR");
	return error ? strerrorname_np(error) : "ok";
}

static const struct {
	const char *name;
	int bit;
} event_names[] = {
	{ "IN", POLLIN }, { "OUT", POLLOUT }, { "ERR", POLLERR }, { "HUP", POLLHUP },
	{ "RDHUP", POLLRDHUP },
};

static const char *do_poll(struct end *end, const char *unused)
{
	int found = events(end, POLLIN | POLLOUT | POLLRDHUP, 0);
	static char result[40];

	result[0] = '\0';
	for (size_t i = 0; i < COUNT(event_names); i++)
		if (found & event_names[i].bit)
			strcat(strcat(result, ","), event_names[i].name);
	return found ? result + 1 : "none";
}

static const char *do_await(struct end *end, const char *name)
{
	for (size_t i = 0; i < COUNT(event_names); i++)
		if (!strcmp(name, event_names[i].name))
			return events(end, event_names[i].bit, PATIENCE_MS) ? "ok" : "nothing";
	errx(EXIT_USAGE, "no event is called '%s'", name);
}

static const char *do_accept(struct end *end, const char *unused)
{
	struct sockaddr_in from;
	socklen_t len = sizeof(from);

	if (!events(&listener, POLLIN, PATIENCE_MS))
		return "nothing";
	end->fd = accept4(listener.fd, (struct sockaddr *)&from, &len, SOCK_CLOEXEC);
	return outcome(end->fd);
}

static const char *do_listen(struct end *end, const char *backlog)
{
	listening = true;
	return outcome(listen(end->fd, parse_number("the backlog", backlog, 1, MAX_CONNS)));
}

static int dial(struct end *client)
{
	/* Only now, so that earlier steps can set the listener's options. */
	if (!listening && !only && listen(listener.fd, conns))
		err(1, "listen");
	listening = true;
	return connect(client->fd, (struct sockaddr *)&address, sizeof(address));
}

static const char *do_connect(struct end *end, const char *unused)
{
	return outcome(dial(end));
}

int start_connect(struct end *client)
{
	fcntl(client->fd, F_SETFL, O_NONBLOCK);
	return dial(client) && errno == EINPROGRESS ? 0 : -1;
}

static const char *do_start(struct end *end, const char *unused)
{
	return start_connect(end) ? strerrorname_np(errno) : "ok";
}

static int new_socket(void)
{
	int fd = socket(carrier == ONLY_TCP ? AF_INET : AF_SMC, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		err(1, "socket");
	return fd;
}

static const char *do_renew(struct end *end, const char *unused)
{
	end->fd = new_socket();
	return "ok";
}

/* Closes in the midst of a non-blocking connect, each connection a little later. */
static const char *do_abandon(struct end *end, const char *most)
{
	if (start_connect(end))
		return outcome(-1);
	usleep((end - clients) * parse_number("the delay", most, 0, 1000000) / conns);
	return do_close(end, NULL);
}

static const struct {
	const char *name;
	const char *(*run)(struct end *end, const char *argument);
} verbs[] = {
	{ "abandon", do_abandon }, { "accept", do_accept }, { "await", do_await },
	{ "close", do_close }, { "connect", do_connect }, { "cork", do_cork },
	{ "drain", do_drain }, { "error", do_error }, { "exit", do_exit }, { "fill", do_fill },
	{ "linger", do_linger }, { "poll", do_poll }, { "recv", do_recv }, { "send", do_send },
	{ "shut_rdwr", do_shut_rdwr }, { "shut_wr", do_shut_wr },
	{ "prefer_busy", do_prefer_busy }, { "rto_max", do_rto_max },
	{ "user_timeout", do_user_timeout }, { "sndbuf", do_sndbuf }, { "rcvbuf", do_rcvbuf },
	{ "listen", do_listen }, { "renew", do_renew }, { "start", do_start },
	{ "try_recv", do_try_recv }, { "try_send", do_try_send }, { "unread", do_unread },
	{ "block_recv", do_block_recv }, { "block_send", do_block_send },
	{ "keepalive", do_keepalive }, { "trickle", do_trickle },
	{ "writes", do_writes }, { "ahead", do_ahead }, { "notsent_lowat", do_notsent_lowat },
	{ "busy_poll", do_busy_poll }, { "sendfile", do_sendfile }, { "splice", do_splice },
	{ "zerocopy", do_zerocopy }, { "notice", do_notice },
};

struct census {
	unsigned int smcr, fell_back;
	unsigned int rmb_kib, peer_rmb_kib;
};

static void count_socket(const struct diag_socket *sock, void *arg)
{
	struct census *census = arg;

	if ((only == 's' ? sock->local_port : sock->peer_port) != ntohs(address.sin_port))
		return;
	census->smcr += sock->transport == wired_transport();
	census->rmb_kib += sock->rmb_size / 1024;
	census->peer_rmb_kib += sock->peer_rmb_size / 1024;
	census->fell_back += sock->transport == TRANSPORT_TCP &&
			     (sock->reason == fallback_reason ||
			      sock->peer_reason == fallback_reason);
	if (carrier == FALLBACK && sock->transport == TRANSPORT_TCP)
		printf("reason=0x%08x peer_reason=0x%08x\n", sock->reason, sock->peer_reason);
}

static void prove_carrier(void)
{
	struct census census = {};

	if (carrier == ONLY_TCP || carrier == ANY)
		return;
	diag_for_each(count_socket, &census);
	if (carrier == SMCR_OR_NO_MEMORY)
		printf("smcr=%u no_memory=%u\n", census.smcr, census.fell_back);
	if ((carrier == FALLBACK ? 0 : census.smcr) +
	    (carrier == ONLY_SMCR ? 0 : census.fell_back) != conns)
		errx(1, "of %u connections, %u are %s and %u fell back for reason 0x%08x", conns,
		     census.smcr, transport_name(wired_transport()), census.fell_back,
		     fallback_reason);
}

static void expect_smcr(const char *bound)
{
	struct census census = {};

	diag_for_each(count_socket, &census);
	printf("smcr=%u of %u\n", census.smcr, conns);
	if (census.smcr <= parse_number("the number of connections", bound, 0, conns))
		errx(1, "too few connections are SMC-R");
}

static const char *carrier_name(void)
{
	return carrier == ONLY_TCP ? "TCP" : "SMC";
}

static void expect(const char *step, const char *result, const char *wanted)
{
	if (strcmp(result, wanted))
		errx(1, "on %s, '%s' gave %s", carrier_name(), step, result);
}

static void expect_rmbs(const char *step, const char *wanted)
{
	struct census census = {};
	char sizes[24];

	diag_for_each(count_socket, &census);
	snprintf(sizes, sizeof(sizes), "%u,%u", census.rmb_kib, census.peer_rmb_kib);
	expect(step, sizes, wanted);
}

/* END.VERB[:ARGUMENT][=RESULT] */
static void socket_step(const char *step)
{
	struct end *ends = step[0] == 'c' ? clients : step[0] == 's' ? servers : &listener;
	char *wanted = strdupa(step + 2), *argument = strsep(&wanted, "=");
	const char *verb = strsep(&argument, ":");
	size_t i = 0;

	while (strcmp(verb, verbs[i].name))
		if (++i == COUNT(verbs))
			errx(EXIT_USAGE, "no step is called '%s'", step);
	if (only && (only == 'c') != (ends == clients))
		return;
	for (unsigned int n = 0; n < (ends == &listener ? 1 : conns); n++)
		expect(step, verbs[i].run(&ends[n], argument ?: ""), wanted ?: "ok");
	if (verbs[i].run == do_connect)
		prove_carrier();
}

static void take_step(const char *step)
{
	double began = now();

	if (step[0] && strchr("csl", step[0]) && step[1] == '.') {
		socket_step(step);
	} else if (!strcmp(step, "open")) {
		for (unsigned int n = 0; n < conns; n++) {
			expect(step, do_connect(&clients[n], NULL), "ok");
			expect(step, do_accept(&servers[n], NULL), "ok");
		}
		prove_carrier();
	} else if (!strcmp(step, "storm")) {
		storm();
		printf("the storm took %.2f s\n", now() - began);
	} else if (!strcmp(step, "prove")) {
		prove_carrier();
	} else if (!strncmp(step, "smcr>", 5)) {
		expect_smcr(step + 5);
	} else if (!strncmp(step, "rmbs=", 5)) {
		expect_rmbs(step, step + 5);
	} else if (!strncmp(step, "mock_server:", 12)) {
		mock_server(step + 12);
	} else if (!strncmp(step, "silent:", 7) || !strncmp(step, "trickling:", 10)) {
		mock_clients(step[0] == 't',
			     parse_number(step, strchr(step, ':') + 1, 1, MAX_MOCKS));
	} else if (!strncmp(step, "disturb:", 8)) {
		disturb(step + 8);
	} else if (!strcmp(step, "calm")) {
		stop_disturbing();
	} else if (!strncmp(step, "pause:", 6)) {
		poll(NULL, 0, parse_seconds(step, step + 6) * 1000);
	} else if (!strncmp(step, "took<", 5) || !strncmp(step, "took>", 5)) {
		if ((last_step_seconds < parse_seconds(step, step + 5)) != (step[4] == '<'))
			errx(1, "on %s, '%s' but %.6f s", carrier_name(), step, last_step_seconds);
		return;
	} else if (!strncmp(step, "run:", 4)) {
		if (system(step + 4))
			errx(1, "'%s' failed", step);
	} else if (!strcmp(step, "stop")) {
		raise(SIGSTOP);
	} else {
		errx(EXIT_USAGE, "no step is called '%s'", step);
	}
	last_step_seconds = now() - began;
}

void enter_namespace(const char *path)
{
	int fd = open(path, O_RDONLY);

	if (fd < 0 || setns(fd, CLONE_NEWNET))
		err(1, "cannot enter %s (run smc_wire.sh up)", path);
	close(fd);
}

static void make_sockets(void)
{
	struct rlimit files = { 2 * conns + MAX_MOCKS + 64, 2 * conns + MAX_MOCKS + 64 };
	socklen_t len = sizeof(address);

	if (setrlimit(RLIMIT_NOFILE, &files))
		err(1, "cannot have %u connections open", conns);
	if (!only)
		enter_namespace("/var/run/netns/server");
	if (only != 'c') {
		listener.fd = new_socket();
		if (bind(listener.fd, (struct sockaddr *)&address, len) ||
		    getsockname(listener.fd, (struct sockaddr *)&address, &len))
			err(1, "bind");
	}

	if (!only)
		enter_namespace("/var/run/netns/client");
	for (unsigned int n = 0; n < conns; n++) {
		int fd = only == 's' ? -1 : new_socket();

		clients[n] = (struct end){ fd, .origin = 2 * n, .peer = &servers[n] };
		servers[n] = (struct end){ -1, .origin = 2 * n + 1, .peer = &clients[n] };
	}
}

/* ADDR, or END@ADDR:PORT */
static void parse_place(char *place)
{
	if (!strncmp(place, "c@", 2) || !strncmp(place, "s@", 2)) {
		char *port = place + 2;

		only = place[0];
		place = strsep(&port, ":");
		address.sin_port = htons(parse_number("PORT", port ?: "", 1, UINT16_MAX));
	}
	if (inet_pton(AF_INET, place, &address.sin_addr) != 1)
		errx(EXIT_USAGE, "'%s' is no IPv4 address", place);
}

static void parse_carrier(const char *name)
{
	if (!strcmp(name, "smcr")) {
		carrier = ONLY_SMCR;
	} else if (!strcmp(name, "either")) {
		carrier = SMCR_OR_NO_MEMORY;
	} else if (!strcmp(name, "any")) {
		carrier = ANY;
	} else if (!strncmp(name, "0x", 2)) {
		carrier = FALLBACK;
		fallback_reason = parse_number("the reason", name, 1, UINT32_MAX);
	} else if (strcmp(name, "tcp")) {
		errx(EXIT_USAGE, "'%s' is not tcp, smcr, either, any or a reason", name);
	}
}

int main(int argc, char **argv)
{
	if (argc < 5)
		errx(EXIT_USAGE, "usage: smc_steps CARRIER ADDR CONNECTIONS STEP...");
	parse_carrier(argv[1]);
	parse_place(argv[2]);
	conns = parse_number("CONNECTIONS", argv[3], 1, MAX_CONNS);

	/* No byte is 0, as those of a fresh buffer are. */
	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = i < PERIOD ? 1 + random() % 255 : pattern[i - PERIOD];
	signal(SIGPIPE, SIG_IGN);
	setlinebuf(stdout);

	make_sockets();
	for (int i = 4; i < argc; i++)
		take_step(argv[i]);
	return 0;
}
