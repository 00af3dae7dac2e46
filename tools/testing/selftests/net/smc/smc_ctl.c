// SPDX-License-Identifier: GPL-2.0
/* Configures and inspects SMC, so that the tests do not need smc-tools. */

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "ctl.h"
#include "kselftest.h"
#include "parse.h"

/* Starts a program as an odd parent might. A shell cannot block a signal. */
static void launch(char **command)
{
	sigset_t blocked;

	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR2);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	signal(SIGCHLD, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	if (setpgid(0, 0) || execvp(command[0], command))
		err(1, "%s", command[0]);
}

static const struct command {
	const char *name;
	const char *verb;
	const char *usage;
	int min_args;
	int max_args;
	void (*run)(char **args);
} commands[] = {
	{ "eid", "add", "add NAME", 1, 1, ctl_eid_add },
	{ "eid", "del", "del NAME", 1, 1, ctl_eid_del },
	{ "pnet", "add", "add PNETID eth|ib DEVICE", 3, 3, ctl_pnet_add },
	{ "pnet", "del", "del PNETID", 1, 1, ctl_pnet_del },
	{ "forget", NULL, "", 0, 0, ctl_wr_forget },
	{ "devices", NULL, "", 0, 0, ctl_devices },
	{ "groups", NULL, "", 0, 0, ctl_groups },
	{ "links", NULL, "", 0, 0, ctl_links },
	{ "stats", NULL, "", 0, 0, ctl_stats },
	{ "sockets", NULL, "", 0, 0, ctl_sockets },
	{ "check", NULL, "PORT [N]", 1, 2, ctl_check },
	{ "failover", NULL, "COUNT DEVICE...", 2, 9, ctl_failover },
	{ "wr", "devices", "devices", 0, 0, ctl_wr_devices },
	{ "wr", "links", "links", 0, 0, ctl_wr_links },
	{ "wr", "steer", "steer DEVICE [VECTOR...]", 1, 1 + MAX_STEERING, ctl_wr_steer },
	{ "launch", NULL, "PROGRAM [ARGUMENT...]", 1, 64, launch },
};

int main(int argc, char **argv)
{
	const struct command *end = commands + ARRAY_SIZE(commands);
	const struct command *cmd;

	for (cmd = commands; cmd < end; cmd++) {
		int first = cmd->verb ? 3 : 2;

		if (argc < first + cmd->min_args || argc > first + cmd->max_args)
			continue;
		if (strcmp(argv[1], cmd->name) || (cmd->verb && strcmp(argv[2], cmd->verb)))
			continue;
		cmd->run(argv + first);
		return 0;
	}

	fputs("usage:\n", stderr);
	for (cmd = commands; cmd < end; cmd++)
		fprintf(stderr, "  smc_ctl %s %s\n", cmd->name, cmd->usage);
	return EXIT_USAGE;
}
