// SPDX-License-Identifier: GPL-2.0
/* A child that halts its parent again and again, in ways that no handler sees. */

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "parse.h"
#include "steps.h"

#define HALT_MS		1
#define MIN_HALTS	20

static pid_t parent, disturber;
static int leash[2];
static int cgroup;

/* A child that ends with us, and keeps no client open. */
pid_t fork_helper(void)
{
	pid_t pid = fork();

	if (pid < 0)
		err(1, "fork");
	if (pid)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (unsigned int n = 0; n < conns; n++)
		close(clients[n].fd);
	return 0;
}

static void halt_by_signal(void)
{
	if (kill(parent, SIGSTOP) || poll(NULL, 0, HALT_MS) || kill(parent, SIGCONT))
		err(1, "cannot stop the steps");
}

static void halt_by_ptrace(void)
{
	if (ptrace(PTRACE_SEIZE, parent, 0, 0) || ptrace(PTRACE_INTERRUPT, parent, 0, 0) ||
	    waitpid(parent, NULL, __WALL) < 0 || poll(NULL, 0, HALT_MS) ||
	    ptrace(PTRACE_DETACH, parent, 0, 0))
		err(1, "cannot trace the steps");
}

static void cgroup_set(const char *name, int value)
{
	int fd = openat(cgroup, name, O_WRONLY);

	if (fd < 0 || dprintf(fd, "%d", value) < 0)
		err(1, "cannot write %s", name);
	close(fd);
}

static void halt_by_freezer(void)
{
	cgroup_set("cgroup.freeze", 1);
	poll(NULL, 0, HALT_MS);
	cgroup_set("cgroup.freeze", 0);
}

void disturb(const char *how)
{
	void (*halt)(void) = halt_by_freezer;
	unsigned int halts = 0;

	if (!strcmp(how, "signal"))
		halt = halt_by_signal;
	else if (!strcmp(how, "ptrace"))
		halt = halt_by_ptrace;
	else
		cgroup = open(how, O_DIRECTORY);
	if (cgroup < 0)
		err(EXIT_USAGE, "'%s' is not signal, ptrace or a cgroup", how);
	if (pipe(leash))
		err(1, "pipe");
	parent = getpid();
	disturber = fork_helper();
	if (disturber)
		return;

	close(leash[1]);
	if (halt == halt_by_freezer)
		cgroup_set("cgroup.procs", parent);
	for (; !poll(&(struct pollfd){ .fd = leash[0] }, 1, HALT_MS); halts++)
		halt();
	if (halts < MIN_HALTS)
		errx(1, "the steps were halted only %u times", halts);
	exit(0);
}

void stop_disturbing(const char *unused)
{
	int status;

	close(leash[1]);
	if (!disturber || waitpid(disturber, &status, 0) < 0 || status)
		errx(1, "the steps were not disturbed");
}
