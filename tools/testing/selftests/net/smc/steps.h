/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SMC_SELFTEST_STEPS_H
#define SMC_SELFTEST_STEPS_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>

#include "common.h"
#include "pattern.h"

#define MAX_CONNS	30000
#define MAX_MOCKS	2000
#define CHUNK		65536
#define PATIENCE_MS	60000

struct end {
	int fd;
	uint32_t number, origin;
	size_t sent, received;
	struct end *peer;
	/* Its sends and receives wait in the call, and not in poll(). */
	bool blocks;
	/* The last pages that it has lent. */
	unsigned char *loan;
	size_t loan_size;
};

/* An end that another machine holds has no socket, and takes no steps. */
extern struct end listener, clients[MAX_CONNS], servers[MAX_CONNS];
extern unsigned int conns;
extern bool listening;
/* The end that we hold, or NEITHER for both. */
extern enum side only;
extern enum carrier { ONLY_TCP, ONLY_SMCR, SMCR_OR_NO_MEMORY, FALLBACK, ANY } carrier;
/* The server's. The port is at the same place in both families. */
extern union address {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
} address;

/* smc_steps.c */
int new_socket(void);
void make_ends(unsigned int count);
void start_listening(int backlog);
int dial(struct end *client);
int start_connect(struct end *client);
void expect(const char *step, const char *result, const char *wanted);

/* steps_verbs.c: a result is "ok", an errno's name, or what else was seen. */
const char *take_verb(const char *verb, struct end *end, const char *argument);
const char *outcome(long status);
int events(const struct end *end, int wanted, int milliseconds);
const char *send_up_to(struct end *end, size_t left, int milliseconds);
const char *receive_up_to(struct end *end, size_t left);

/* steps_ends.c */
const char *do_meet(struct end *end, const char *unused);
const char *do_call(struct end *end, const char *unused);
const char *do_echo(struct end *end, const char *unused);
void serve_echoes(const char *unused);
void hold(const char *unused);

/* steps_visits.c */
void make_visits(const char *argument);
void renew_pool(const char *argument);

/* steps_loans.c */
const char *do_sendfile(struct end *end, const char *argument);
const char *do_splice(struct end *end, const char *argument);
const char *do_zerocopy(struct end *end, const char *argument);
const char *do_notice(struct end *end, const char *unused);

/* steps_storm.c */
void storm(void);

/* steps_mock.c */
void mock_server(const char *manner);
void silent_clients(const char *count);
void trickling_clients(const char *count);
const char *do_forge(struct end *end, const char *changes);

/* steps_disturb.c */
pid_t fork_helper(void);
void disturb(const char *how);
void stop_disturbing(const char *unused);

#endif
