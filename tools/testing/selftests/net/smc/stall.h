/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SMC_SELFTEST_STALL_H
#define SMC_SELFTEST_STALL_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include "common.h"
#include "diag.h"

/* A scene stalls one step. Its connections have the ids from step * SLOTS on. */
#define MAX_STEPS	990
#define SLOTS		32
#define VICTIM		0
#define FIRST_PASSER	1	/* passers come and go, */
#define FIRST_SLEEPER	4	/* sleepers leave data unread while the stall ends, */
#define FIRST_PROBE	6	/* and probes look for SMC-R between scenes */

/* Longer than any chain of time-outs, and than TCP's back-off after the longest stall. */
#define PATIENCE_MS	150000
#define MAX_STALLS	16
#define TEXT_LEN	240

enum contact { FIRST, COLD, WARM };

struct shape {
	const char *name;
	const char *acts[2];	/* by side; see act() */
	bool may_break;		/* an end gives the connection up */
};

struct options {
	struct sockaddr_in server;
	bool one_host;
	enum side late;		/* whose host has the stalls */
	enum side stock;	/* whose host has none of our fixes */
	const struct shape *shape;
	enum contact contact;
	bool verbose, loses_acked;
	unsigned int nonblocking;
	unsigned int stall_ms[MAX_STALLS], stalls;
	unsigned int seed, every, first_step, last_step, least_steps;
	const char *regroup, *hold, *release;
};

/* What one end of a connection has seen. */
struct record {
	enum { UNSEEN, RUNNING, ENDED } state;
	char act;		/* the last that it began */
	int error;		/* the first; it does nothing after that but close */
	bool eof;
	bool cut_short;		/* it did not come to the end of its acts */
	bool read_twice;	/* the server has had data on two attempts */
	size_t sent, received;
	enum transport transport;
	enum { RIGHT, STRAY, FOREIGN } bytes;	/* FOREIGN: those of another connection */
	uint64_t wrong_word;
};

typedef bool record_test(const struct record *record);

enum request {
	LISTEN,		/* gives the port */
	ARM,		/* step; 0 ends a stall */
	AWAIT_STALL,	/* milliseconds; gives the steps so far, and a text if stalled */
	HOLD,
	RELEASE,
	REGROUP,
	AWAIT_NO_GROUPS, /* gives a text if some are left */
	SETTLE,		/* gives a text if a socket or a buffer is left */
	AWAIT_DATA,	/* id; until that end has read something, and ended */
	AWAIT_END,	/* id; gives its record */
	LOOK,		/* id; the same at once */
	PASS,		/* the last request */
};

struct answer {
	unsigned int number;
	char text[TEXT_LEN];
	struct record record;
};

extern struct options opt;

/* stall_ends.c */
const struct shape *shape_named(const char *name);
const struct shape *shape_of(unsigned int id);
unsigned int draw(unsigned int id, unsigned int purpose, unsigned int limit);
unsigned int server_start(void);
void client_start(unsigned int id, unsigned int port);
struct record record_await(enum side side, unsigned int id, record_test *is_due, unsigned int ms);
const char *act_name(char act);
void describe_word(uint64_t word, char *text, size_t len);

/* stall_hosts.c */
void hosts_meet(enum side own);
struct answer ask(enum side whom, enum request what, unsigned int argument);
bool serve_client(void);
void pause_ms(unsigned int ms);

/* stall_verdict.c */
bool judge(unsigned int id, const struct record ends[2], bool is_brief);
bool is_owed(const struct record *client);
bool worked(const struct record ends[2]);

#endif
