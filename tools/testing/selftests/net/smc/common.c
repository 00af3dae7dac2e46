// SPDX-License-Identifier: GPL-2.0
/* Namespaces, limits and the clock. */

#include <fcntl.h>
#include <sched.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "common.h"

#define OTHER_FILES 64

const char * const side_names[] = { "client", "server" };

void enter_namespace(enum side side)
{
	const char *path = side == CLIENT ? "/var/run/netns/client" : "/var/run/netns/server";
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || setns(fd, CLONE_NEWNET))
		err(1, "cannot enter %s (run smc_wire.sh up)", path);
	close(fd);
}

void allow_sockets(unsigned int count)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files))
		err(1, "getrlimit");
	files.rlim_max = MAX(files.rlim_max, count + OTHER_FILES);
	files.rlim_cur = files.rlim_max;
	if (setrlimit(RLIMIT_NOFILE, &files))
		err(1, "cannot have %u sockets open", count);
}

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}
