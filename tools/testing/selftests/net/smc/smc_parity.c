// SPDX-License-Identifier: GPL-2.0
/* Runs each case on TCP and on each kind of SMC socket, and compares what it saw. */

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "parity.h"

#define CASE_SECONDS	30

unsigned int round_number;

static const struct mode modes[] = {
	{ "TCP", { API_TCP, API_TCP }, false },
	{ "AF_SMC", { API_AF_SMC, API_AF_SMC }, false },
	{ "IPPROTO_SMC", { API_IPPROTO_SMC, API_IPPROTO_SMC }, false },
	{ "a plain server", { API_IPPROTO_SMC, API_TCP }, false },
	{ "a plain client", { API_TCP, API_AF_SMC }, false },
	{ "declined", { API_AF_SMC, API_IPPROTO_SMC }, true },
	{}
};

static const struct subject {
	const char *name;
	const struct parity_case *cases;
} subjects[] = {
	{ "connect", connect_cases },
	{ "listen", listen_cases },
	{ "send", send_cases },
	{ "recv", recv_cases },
	{ "urgent", urgent_cases },
	{ "events", event_cases },
	{ "options", option_cases },
	{ "names", name_cases },
	{ "close", close_cases },
	{ "landlock", landlock_cases },
	{ "random", random_cases },
	{ "forced", forced_cases },
	{}
};

/* Leaves the case's transcript, and returns whether it ran to its end. */
static bool play(const struct parity_case *test)
{
	struct timespec limit = { .tv_sec = CASE_SECONDS };
	sigset_t ended;
	int status;
	pid_t pid;

	sigemptyset(&ended);
	sigaddset(&ended, SIGCHLD);
	sigprocmask(SIG_BLOCK, &ended, NULL);
	memset(transcript, 0, TRANSCRIPT_SIZE);
	pid = fork();
	if (pid < 0)
		err(1, "fork");
	if (!pid) {
		setpgid(0, 0);
		test->run();
		_exit(0);
	}
	if (sigtimedwait(&ended, NULL, &limit) < 0) {
		kill(-pid, SIGKILL);
		sigwaitinfo(&ended, NULL);
	}
	waitpid(pid, &status, 0);
	if (!status && *transcript)
		return true;
	printf("%s, on %s, %s after:\n%s", test->name, mode->name,
	       WIFSIGNALED(status) ? "hung or was killed" : "failed", transcript);
	return false;
}

static int line_length(const char *text)
{
	return strchrnul(text, '\n') - text;
}

static const char *next_line(const char *text)
{
	text += line_length(text);
	return text + !!*text;
}

static bool matches(const struct parity_case *test, const char *expected)
{
	const char *seen = transcript;

	if (!strcmp(expected, seen))
		return true;
	printf("%s differs on %s:\n", test->name, mode->name);
	for (; *expected || *seen; expected = next_line(expected), seen = next_line(seen))
		if (strncmp(expected, seen, line_length(expected) + 1))
			printf("  - %.*s\n  + %.*s\n", line_length(expected), expected,
			       line_length(seen), seen);
	return false;
}

/* A forced difference must be the known one, and must still be a difference. */
static bool differs_as_pinned(const struct parity_case *test, const char *on_tcp)
{
	char values[TRANSCRIPT_SIZE] = "";

	for (const char *line = transcript; *line; line = next_line(line)) {
		const char *value = strchr(line, '\t') + 1;

		sprintf(values + strlen(values), " %.*s", line_length(value), value);
	}
	if (!strcmp(values + 1, test->forced) && strcmp(transcript, on_tcp))
		return true;
	printf("%s, on %s, should see \"%s\", unlike TCP. It saw:\n%sTCP saw:\n%s", test->name,
	       mode->name, test->forced, transcript, on_tcp);
	return false;
}

static bool passes(const struct parity_case *test)
{
	char on_tcp[TRANSCRIPT_SIZE];
	bool passed = true;

	mode = modes;
	if (!play(test))
		return false;
	strcpy(on_tcp, transcript);

	for (mode++; mode->name; mode++) {
		bool differs = test->forced && !(test->is_spared && test->is_spared());

		if (carrier() == TRANSPORT_TCP && (test->forced || test->rounds))
			continue;
		passed &= play(test) && (differs ? differs_as_pinned : matches)(test, on_tcp);
	}
	if (!passed && test->rounds)
		printf("In that round, number %u, TCP saw:\n%s", round_number, on_tcp);
	return passed;
}

int main(int argc, char **argv)
{
	unsigned int ran = 0, failed = 0;

	if (argc != 3 || inet_pton(AF_INET, argv[1], &server_host) != 1)
		errx(2, "usage: smc_parity ADDR SUBJECT|CASE");
	transcript = mmap(NULL, TRANSCRIPT_SIZE, PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (transcript == MAP_FAILED)
		err(1, "mmap");
	setlinebuf(stdout);
	signal(SIGPIPE, SIG_IGN);
	stream_init();

	for (const struct subject *subject = subjects; subject->name; subject++) {
		for (const struct parity_case *test = subject->cases; test->name; test++) {
			if (strcmp(argv[2], subject->name) && strcmp(argv[2], test->name))
				continue;
			for (round_number = 0; round_number < (test->rounds ?: 1); round_number++) {
				ran++;
				failed += !passes(test);
			}
		}
	}
	if (!ran)
		errx(2, "no subject or case is called '%s'", argv[2]);
	printf("%s: %u of %u cases pass\n", argv[2], ran - failed, ran);
	return !!failed;
}
