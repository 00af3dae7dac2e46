// SPDX-License-Identifier: GPL-2.0
/* The steps that give a socket pages, which it need not copy. */

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>
/* This needs struct timespec. */
#include <linux/errqueue.h>

#include "parse.h"
#include "steps.h"

static void fill_in(const struct end *end)
{
	for (size_t i = 0; i < end->loan_size; i++)
		end->loan[i] = *pattern_at(end->origin + end->sent + i);
}

static ssize_t by_sendfile(const struct end *end, int file)
{
	return sendfile(end->fd, file, NULL, end->loan_size);
}

static ssize_t by_splice(const struct end *end, int file)
{
	ssize_t sent;
	int pipes[2];

	if (pipe(pipes) || fcntl(pipes[1], F_SETPIPE_SZ, end->loan_size) < 0 ||
	    splice(file, NULL, pipes[1], NULL, end->loan_size, 0) < 0)
		err(1, "cannot fill a pipe");
	sent = splice(pipes[0], NULL, end->fd, NULL, end->loan_size, 0);
	close(pipes[0]);
	close(pipes[1]);
	return sent;
}

static ssize_t by_zerocopy(const struct end *end, int file)
{
	if (setsockopt(end->fd, SOL_SOCKET, SO_ZEROCOPY, &(int){ 1 }, sizeof(int)))
		err(1, "SO_ZEROCOPY");
	return send(end->fd, end->loan, end->loan_size, MSG_ZEROCOPY);
}

/* N[,late]: late bytes are written only after the call, so a copy would not have them. */
static const char *lend(struct end *end, const char *argument,
			ssize_t (*call)(const struct end *end, int file))
{
	char *late = strdupa(argument);
	int file = memfd_create("loan", 0);
	ssize_t sent;

	end->loan_size = parse_number("the number of bytes", strsep(&late, ","), 1, INT32_MAX);
	if (late && strcmp(late, "late"))
		errx(EXIT_USAGE, "'%s' is not N or N,late", argument);
	if (file < 0 || ftruncate(file, end->loan_size))
		err(1, "cannot make a file");
	end->loan = mmap(NULL, end->loan_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	if (end->loan == MAP_FAILED)
		err(1, "mmap");

	/* A hole has no pages to lend. */
	memset(end->loan, 0, end->loan_size);
	if (!late)
		fill_in(end);
	sent = call(end, file);
	if (sent < 0)
		return strerrorname_np(errno);
	if (late)
		fill_in(end);
	close(file);
	end->sent += sent;
	return (size_t)sent == end->loan_size ? "ok" : "part";
}

const char *do_sendfile(struct end *end, const char *argument)
{
	return lend(end, argument, by_sendfile);
}

const char *do_splice(struct end *end, const char *argument)
{
	return lend(end, argument, by_splice);
}

const char *do_zerocopy(struct end *end, const char *argument)
{
	return lend(end, argument, by_zerocopy);
}

/* The pages are then ours again, and are wiped. */
const char *do_notice(struct end *end, const char *unused)
{
	char control[128];
	struct msghdr msg = { .msg_control = control, .msg_controllen = sizeof(control) };
	struct sock_extended_err notice;

	if (recvmsg(end->fd, &msg, MSG_ERRQUEUE) < 0)
		return strerrorname_np(errno);
	memcpy(&notice, CMSG_DATA(CMSG_FIRSTHDR(&msg)), sizeof(notice));
	if (notice.ee_origin != SO_EE_ORIGIN_ZEROCOPY)
		return "other";
	memset(end->loan, 0, end->loan_size);
	return notice.ee_code & SO_EE_CODE_ZEROCOPY_COPIED ? "copied" : "lent";
}
