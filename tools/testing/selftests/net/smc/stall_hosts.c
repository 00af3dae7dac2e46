// SPDX-License-Identifier: GPL-2.0
/*
 * What smc_stall does on a host. The client leads. If the server has a host of
 * its own, requests for that go over a TCP connection.
 */

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/smc.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "netlink.h"
#include "stall.h"

#define STALLER		"/sys/kernel/debug/smc_staller"
/* Each socket holds the module, until it is freed. */
#define MODULE_USERS	"/sys/module/smc/refcnt"
#define MEMORY_USED	"/sys/module/smc/parameters/mem_used_kb"
#define GROUP_KB	1024
#define MEETING_MS	300000

struct question {
	enum request request;
	unsigned int argument;
};

static int staller = -1, other_host = -1;
static long users_at_start;

void pause_ms(unsigned int ms)
{
	poll(NULL, 0, ms);
}

static int open_file(const char *path, int flags)
{
	int fd = open(path, flags | O_CLOEXEC);

	if (fd < 0)
		err(1, "cannot open %s", path);
	return fd;
}

static long read_number(const char *path)
{
	int fd = open_file(path, O_RDONLY);
	char text[32] = "";

	if (read(fd, text, sizeof(text) - 1) <= 0)
		err(1, "cannot read %s", path);
	close(fd);
	return atol(text);
}

static int count_reply(const struct nlmsghdr *reply, void *count)
{
	++*(long *)count;
	return MNL_CB_OK;
}

static long count_groups(void)
{
	long groups = 0;

	genl_dump(SMC_GENL_FAMILY_NAME, SMC_NETLINK_GET_LGR_SMCR, count_reply, &groups);
	return groups;
}

/* These three fill @text if they fail. */
static bool has_no_groups(char *text)
{
	long groups = count_groups();

	if (groups)
		snprintf(text, TEXT_LEN, "--regroup has left %ld link groups", groups);
	return !groups;
}

static bool has_no_sockets(char *text)
{
	long sockets = read_number(MODULE_USERS) - users_at_start;

	if (sockets > 0)
		snprintf(text, TEXT_LEN, "%ld sockets are never freed", sockets);
	return sockets <= 0;
}

static bool has_no_buffers(char *text)
{
	int fd = open_file("/proc/sys/vm/drop_caches", O_WRONLY);
	long groups, kb;

	/* 4 keeps it out of the log from then on */
	if (write(fd, "4", 1) != 1 || pwrite(fd, "2", 1, 0) != 1)
		err(1, "cannot have the idle buffers freed");
	close(fd);
	groups = count_groups();
	kb = read_number(MEMORY_USED) - groups * GROUP_KB;
	if (kb)
		snprintf(text, TEXT_LEN, "%ld KiB are never freed, beside %ld link groups",
			 kb, groups);
	return !kb;
}

/* Looks ever less often, since waiting is free under an emulator and looking is not. */
static bool comes_true(bool (*holds)(char *text), char *text)
{
	for (unsigned int ms = 100, waited = 0; !holds(text); waited += ms, ms += ms / 2) {
		if (waited > PATIENCE_MS)
			return false;
		pause_ms(ms);
	}
	text[0] = '\0';
	return true;
}

static void run_command(const char *command)
{
	if (system(command))
		errx(1, "this has failed: %s", command);
}

static void await_stall(unsigned int ms, struct answer *answer)
{
	char line[TEXT_LEN] = "";

	poll(&(struct pollfd){ staller, POLLIN, 0 }, 1, ms);
	if (pread(staller, line, sizeof(line) - 1, 0) <= 0 ||
	    sscanf(line, "%u %239[^\n]", &answer->number, answer->text) < 1)
		err(1, "cannot read %s", STALLER);
}

static void enter(enum side side)
{
	if (opt.one_host)
		enter_namespace(side);
}

static bool has_ended(const struct record *record)
{
	return record->state == ENDED;
}

static bool has_had_data(const struct record *record)
{
	return has_ended(record) && record->received;
}

static struct answer serve(enum side side, struct question question)
{
	unsigned int argument = question.argument;
	struct answer answer = {};
	char text[16];

	switch (question.request) {
	case LISTEN:
		enter(SERVER);
		answer.number = server_start();
		enter(CLIENT);
		users_at_start = read_number(MODULE_USERS);
		break;
	case ARM:
		if (write(staller, text, sprintf(text, "%u", argument)) < 0)
			err(1, "cannot write %s", STALLER);
		break;
	case AWAIT_STALL:
		await_stall(argument, &answer);
		break;
	case HOLD:
		run_command(opt.hold);
		break;
	case RELEASE:
		run_command(opt.release);
		break;
	case REGROUP:
		run_command(opt.regroup);
		break;
	case AWAIT_NO_GROUPS:
		comes_true(has_no_groups, answer.text);
		break;
	case SETTLE:
		if (comes_true(has_no_sockets, answer.text))
			comes_true(has_no_buffers, answer.text);
		break;
	case AWAIT_DATA:
		answer.record = record_await(side, argument, has_had_data, PATIENCE_MS);
		break;
	case AWAIT_END:
		answer.record = record_await(side, argument, has_ended, PATIENCE_MS);
		break;
	case LOOK:
		answer.record = record_await(side, argument, NULL, 0);
		break;
	case PASS:
		break;
	}
	return answer;
}

struct answer ask(enum side whom, enum request what, unsigned int argument)
{
	struct question question = { what, argument };
	struct answer answer;

	if (whom == CLIENT || opt.one_host)
		return serve(whom, question);
	if (send(other_host, &question, sizeof(question), MSG_NOSIGNAL) != sizeof(question) ||
	    recv(other_host, &answer, sizeof(answer), MSG_WAITALL) != sizeof(answer))
		errx(1, "the server has gone");
	return answer;
}

/* Returns whether the client was content. */
bool serve_client(void)
{
	struct question question;

	while (recv(other_host, &question, sizeof(question), MSG_WAITALL) == sizeof(question)) {
		struct answer answer = serve(SERVER, question);

		send(other_host, &answer, sizeof(answer), MSG_NOSIGNAL);
		if (question.request == PASS)
			return true;
	}
	return false;
}

static int tcp_socket(void)
{
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		err(1, "socket");
	return fd;
}

static void meet_client(void)
{
	int listener = tcp_socket();

	if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(listener, (struct sockaddr *)&opt.server, sizeof(opt.server)) ||
	    listen(listener, 1))
		err(1, "cannot listen on port %u", ntohs(opt.server.sin_port));
	if (poll(&(struct pollfd){ listener, POLLIN, 0 }, 1, MEETING_MS) <= 0)
		errx(1, "no client has come");
	other_host = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	if (other_host < 0)
		err(1, "accept");
	close(listener);
}

static void meet_server(void)
{
	for (unsigned int waited = 0; waited < MEETING_MS; waited += 500) {
		other_host = tcp_socket();
		if (!connect(other_host, (struct sockaddr *)&opt.server, sizeof(opt.server)))
			return;
		close(other_host);
		pause_ms(500);
	}
	errx(1, "no server has come");
}

void hosts_meet(enum side own)
{
	if (own == opt.late)
		staller = open_file(STALLER, O_RDWR);
	users_at_start = read_number(MODULE_USERS);
	if (own == SERVER)
		meet_client();
	else if (!opt.one_host)
		meet_server();
}
