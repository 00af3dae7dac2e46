// SPDX-License-Identifier: GPL-2.0
/* The steps that one socket takes. */

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "parse.h"
#include "steps.h"

/* A socket that has had no room for this long is full. */
#define FULL_MS		300
#define SMALL_WRITE	64
/* TCP_RTO_MAX_MS is only in the headers of Linux 6.15 and later */
#define RTO_MAX_MS	44

const char *outcome(long status)
{
	return status < 0 ? strerrorname_np(errno) : "ok";
}

int events(const struct end *end, int wanted, int milliseconds)
{
	struct pollfd entry = { .fd = end->fd, .events = wanted };

	if (poll(&entry, 1, milliseconds) < 0)
		err(1, "poll");
	return entry.revents;
}

static int wait_flag(const struct end *end)
{
	return end->blocks ? 0 : MSG_DONTWAIT;
}

const char *send_up_to(struct end *end, size_t left, int milliseconds)
{
	while (left) {
		ssize_t sent = send(end->fd, pattern_at(end->origin + end->sent),
				    left < CHUNK ? left : CHUNK, wait_flag(end));

		if (sent >= 0) {
			end->sent += sent;
			left -= sent;
		} else if (errno != EAGAIN || !events(end, POLLOUT, milliseconds)) {
			return outcome(sent);
		}
	}
	return "ok";
}

const char *receive_up_to(struct end *end, size_t left)
{
	static unsigned char buffer[CHUNK];

	while (left) {
		ssize_t got;

		if (!end->blocks)
			events(end, POLLIN, PATIENCE_MS);
		got = recv(end->fd, buffer, left < CHUNK ? left : CHUNK, wait_flag(end));
		if (got <= 0)
			return got ? outcome(got) : "EOF";
		pattern_check(buffer, got, end->peer->origin, end->received, end->number);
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

	/* We do not know how much another process has sent. */
	if (only != NEITHER)
		return ending;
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
	while ((sent = send(end->fd, pattern_at(end->origin + end->sent), CHUNK, 0)) > 0)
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

/* IDLE,INTERVAL,COUNT or "off" */
static const char *do_keepalive(struct end *end, const char *settings)
{
	static const int names[] = { TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT };
	int on = !!strcmp(settings, "off");
	char *rest = strdupa(settings);

	for (size_t i = 0; on && i < COUNT(names); i++)
		if (strcmp(set_number(end, SOL_TCP, names[i], strsep(&rest, ",") ?: ""), "ok"))
			return outcome(-1);
	return outcome(setsockopt(end->fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on)));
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
	start_listening(parse_number("the backlog", backlog, 1, MAX_CONNS));
	return "ok";
}

static const char *do_connect(struct end *end, const char *unused)
{
	return outcome(dial(end));
}

static const char *do_start(struct end *end, const char *unused)
{
	return start_connect(end) ? strerrorname_np(errno) : "ok";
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
	usleep(end->number * parse_number("the delay", most, 0, 1000000) / conns);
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
	{ "listen", do_listen }, { "renew", do_renew }, { "start", do_start },
	{ "try_recv", do_try_recv }, { "try_send", do_try_send }, { "unread", do_unread },
	{ "block_recv", do_block_recv }, { "block_send", do_block_send },
	{ "keepalive", do_keepalive }, { "trickle", do_trickle },
	{ "writes", do_writes }, { "ahead", do_ahead }, { "sendfile", do_sendfile },
	{ "splice", do_splice }, { "zerocopy", do_zerocopy }, { "notice", do_notice },
	{ "meet", do_meet }, { "call", do_call }, { "echo", do_echo }, { "forge", do_forge },
};

/* The verbs that only set a socket option. */
static const struct {
	const char *name;
	int level, option;
} options[] = {
	{ "busy_poll", SOL_SOCKET, SO_BUSY_POLL },
	{ "fast_open", SOL_TCP, TCP_FASTOPEN_CONNECT },
	{ "notsent_lowat", SOL_TCP, TCP_NOTSENT_LOWAT },
	{ "prefer_busy", SOL_SOCKET, SO_PREFER_BUSY_POLL },
	{ "rcvbuf", SOL_SOCKET, SO_RCVBUFFORCE },
	{ "rto_max", SOL_TCP, RTO_MAX_MS },
	{ "sndbuf", SOL_SOCKET, SO_SNDBUFFORCE },
	{ "user_timeout", SOL_TCP, TCP_USER_TIMEOUT },
};

const char *take_verb(const char *verb, struct end *end, const char *argument)
{
	for (size_t i = 0; i < COUNT(verbs); i++)
		if (!strcmp(verb, verbs[i].name))
			return verbs[i].run(end, argument);
	for (size_t i = 0; i < COUNT(options); i++)
		if (!strcmp(verb, options[i].name))
			return set_number(end, options[i].level, options[i].option,
					  *argument ? argument : "1");
	errx(EXIT_USAGE, "no step is called '%s'", verb);
}
