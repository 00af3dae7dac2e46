/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SMC_SELFTEST_STEPS_H
#define SMC_SELFTEST_STEPS_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>

#define MAX_CONNS	30000
#define MAX_MOCKS	2000
#define PATIENCE_MS	60000

struct end {
	int fd;
	size_t origin, sent, received;
	struct end *peer;
	/* The last pages that it has lent. */
	unsigned char *loan;
	size_t loan_size;
};

/* An end that another machine holds has no socket, and takes no steps. */
extern struct end listener, clients[MAX_CONNS], servers[MAX_CONNS];
extern struct sockaddr_in address;
extern unsigned int conns;

void enter_namespace(const char *path);
int start_connect(struct end *client);
const unsigned char *pattern_at(const struct end *sender, size_t offset);

/* steps_loans.c */
const char *do_sendfile(struct end *end, const char *argument);
const char *do_splice(struct end *end, const char *argument);
const char *do_zerocopy(struct end *end, const char *argument);
const char *do_notice(struct end *end, const char *unused);

/* steps_storm.c */
void storm(void);

/* steps_mock.c */
void mock_server(const char *manner);
void mock_clients(bool trickling, unsigned int count);

/* steps_disturb.c */
pid_t fork_helper(void);
void disturb(const char *how);
void stop_disturbing(void);

#endif
