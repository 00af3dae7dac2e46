// SPDX-License-Identifier: GPL-2.0
/* Carries a load, checks every byte, and measures it. README has the options. */

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "diag.h"
#include "meter.h"
#include "traffic.h"

int pattern_fd;

/* SMC falls back to TCP without a word, so ask the kernel about every socket. */
static void prove_transport(const struct conn *conns, bool is_client)
{
	enum transport expected = opt.fallback ? TRANSPORT_TCP : wired_transport();
	static struct diag_socket found[MAX_CONNS];
	static int fds[MAX_CONNS];
	unsigned int i;

	for (i = 0; i < opt.conns; i++)
		fds[i] = conns[i].fd;
	diag_find(fds, found, opt.conns);
	for (i = 0; i < opt.conns; i++) {
		if (found[i].transport != expected)
			errx(1, "socket %u is %s, not %s (reason 0x%08x, peer's 0x%08x)", i,
			     transport_name(found[i].transport), transport_name(expected),
			     found[i].reason, found[i].peer_reason);
		if (opt.fallback && is_client && found[i].reason != opt.fallback)
			errx(1, "socket %u fell back for reason 0x%08x, not 0x%08x", i,
			     found[i].reason, opt.fallback);
	}
}

static void print_result(const struct conn *conns, const struct sample *timed)
{
	uint64_t verified = 0;
	unsigned int i;

	/* The receipts say that the peer has checked what the driver sent. */
	for (i = 0; i < opt.conns; i++)
		verified += conns[i].rx.pos + (timed && !opt.peer_dies ? conns[i].tx.pos : 0);

	printf("result transport=%s mode=%s conns=%u verified=%" PRIu64,
	       opt.fallback || opt.tcp ? "TCP" : transport_name(wired_transport()),
	       opt.mode_name, opt.conns, verified);
	if (timed)
		printf(" seconds=%.6f messages=%" PRIu64 " bytes=%" PRIu64
		       " messages_per_sec=%.1f bytes_per_sec=%.0f",
		       timed->seconds, timed->messages, timed->bytes,
		       timed->messages / timed->seconds, timed->bytes / timed->seconds);
	meter_print();
	putchar('\n');
}

static void run_streams(int listener)
{
	struct conn *conns = calloc(opt.conns, sizeof(*conns));
	uint8_t *buffers = calloc(opt.conns, MAX_CHUNK);
	bool is_client = listener == NO_LISTENER;
	bool drives = is_client != (opt.mode == MODE_DOWNLOAD);
	struct sample timed;
	unsigned int i;

	if (!conns || !buffers)
		err(1, "no memory for %u connections", opt.conns);
	watchdog_start(conns);
	if (is_client && opt.idle_client &&
	    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){}))
		err(1, "SCHED_IDLE");

	for (i = 0; i < opt.conns; i++) {
		conns[i].drives = drives;
		conns[i].buf = buffers + (size_t)i * MAX_CHUNK;
		conns[i].fd = is_client ? socket_connect() : socket_accept(listener);
		watchdog_note_progress();
	}
	if (!is_client)
		close(listener);

	if (!opt.tcp)
		prove_transport(conns, is_client);
	workers_create(conns);
	exchange_greetings(conns, is_client);
	if (drives) {
		timed = measure_load(conns);
	} else {
		workers_release();
		workers_join();
	}
	if (!opt.peer_dies)
		exchange_receipts(conns);

	if (drives || opt.role != ROLE_PAIR)
		print_result(conns, drives ? &timed : NULL);
}

static void run_end(int listener)
{
	program_invocation_short_name =
		listener == NO_LISTENER ? "smc_traffic client" : "smc_traffic server";
	if (opt.mode == MODE_SHAPE)
		shape_run(listener);
	else if (opt.mode == MODE_TEXTS)
		texts_run(listener);
	else
		run_streams(listener);
}

/* Returns 0 in the child, which ends with us. */
static pid_t fork_end(void)
{
	pid_t pid = fork();

	if (pid < 0)
		err(1, "fork");
	if (!pid)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pid;
}

static void run_pair(void)
{
	bool endless = opt.mode >= MODE_SHAPE;
	int listener, status;
	pid_t server, ended;

	enter_namespace(SERVER);
	listener = socket_listen();
	server = fork_end();
	if (!server) {
		run_end(listener);
		return;
	}
	close(listener);

	enter_namespace(CLIENT);
	if (!fork_end()) {
		run_end(NO_LISTENER);
		/* Now, or it would complain of the resets that follow. */
		if (endless)
			kill(server, SIGTERM);
		return;
	}

	/* An end that fails has said why. Our exit takes the other with it. */
	while ((ended = wait(&status)) > 0) {
		if (WIFSIGNALED(status) &&
		    !(endless && ended == server && WTERMSIG(status) == SIGTERM))
			errx(1, "one end died of signal %d", WTERMSIG(status));
		if (WIFEXITED(status) && WEXITSTATUS(status))
			exit(1);
	}
}

int main(int argc, char **argv)
{
	options_parse(argc, argv);
	/* Whole lines, because both ends of a pair may complain at once. */
	setlinebuf(stderr);
	signal(SIGPIPE, SIG_IGN);
	allow_sockets(opt.conns);
	if (opt.mode == MODE_SHAPE)
		shape_prepare();
	else
		pattern_init(PATTERN_PERIOD, MAX_CHUNK);
	if (opt.sendfile)
		pattern_fd = pattern_file();

	if (opt.role == ROLE_PAIR)
		run_pair();
	else
		run_end(opt.role == ROLE_SERVER ? socket_listen() : NO_LISTENER);
	return 0;
}
