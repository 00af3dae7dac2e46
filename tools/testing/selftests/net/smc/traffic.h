/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SMC_SELFTEST_TRAFFIC_H
#define SMC_SELFTEST_TRAFFIC_H

/*
 * One end of a stream drives: it sends messages, decides when to stop, and shuts
 * down its direction. The other follows: it replies as the mode says, and ends
 * with a receipt for all it got, so that a lost tail cannot go unnoticed.
 */

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common.h"
#include "pattern.h"

#define NO_LISTENER	(-1)
#define MAX_CONNS	4096
#define MAX_SHAPE_CONNS	256
#define MAX_SIZES	64
/* The most that one system call moves. */
#define MAX_CHUNK	(128 * 1024)
/* A larger message could fill the buffers before its urgent byte is in. */
#define MAX_URGENT_SIZE	8192
#define NO_CORRUPTION	UINT32_MAX

enum role { ROLE_PAIR, ROLE_SERVER, ROLE_CLIENT };

enum mode {
	/* Streams */
	MODE_ECHO, MODE_UPLOAD, MODE_DOWNLOAD, MODE_DUPLEX, MODE_HALFCLOSE, MODE_URGENT,
	/* A second thread makes each system call dearer, so these have one, and no watchdog. */
	MODE_SHAPE, MODE_TEXTS,
};

struct options {
	enum role role;
	struct sockaddr_in addr;
	enum mode mode;
	const char *mode_name;
	unsigned int conns;
	uint64_t sizes[MAX_SIZES];
	unsigned int nr_sizes;
	unsigned int count;
	double seconds;
	double warmup;
	double pause;
	const char *ready_file;
	const char *until_file;
	bool epoll;
	bool sendfile;
	bool ipproto;
	bool tcp;
	unsigned int busy_poll;
	bool peer_dies;
	bool idle_client;
	unsigned int fallback;
	unsigned int fail_nth;
	unsigned int corrupt_at;
	double stall;
	double timeout;
	unsigned int parts, reply, depth, per_conn;
	bool nagle, elsewhere, faulty;
	const char *request_file, *reply_file;
};

/* One direction of a connection. */
struct stream {
	uint32_t origin;	/* where in the pattern it starts */
	uint64_t pos;
	bool ended;
};

/* One thread works on it. Others read the positions and @messages. */
struct conn {
	int fd;
	unsigned int id;
	bool drives;
	struct stream tx;
	struct stream rx;
	uint64_t tx_due;	/* how far tx may go for now */
	uint64_t boundary;	/* where the latest message ends */
	uint64_t started;	/* messages begun */
	uint64_t counted;	/* those of them that count towards --count */
	uint64_t messages;	/* messages finished */
	uint64_t since;		/* when the latest echo began, with --seconds */
	uint8_t *buf;
};

#define LOAD(x)		__atomic_load_n(&(x), __ATOMIC_RELAXED)
#define STORE(x, value)	__atomic_store_n(&(x), value, __ATOMIC_RELAXED)

/* traffic_options.c */
extern struct options opt;
void options_parse(int argc, char **argv);

/* smc_traffic.c */
extern int pattern_fd;

/* traffic_shapes.c and traffic_texts.c: a server runs until it is killed. */
void shape_prepare(void);
void shape_run(int listener);
void texts_run(int listener);

/* traffic_socket.c */
int socket_open(int flags);
void socket_set_nagle(int fd, bool on);
int socket_listen(void);
int socket_accept(int listener);
int socket_connect(void);
void socket_set_nonblocking(int fd, bool on);

/* traffic_framing.c */
void exchange_greetings(struct conn *conns, bool is_client);
void exchange_receipts(struct conn *conns);

/* traffic_plan.c */
enum phase {
	PHASE_OPEN,		/* send without end */
	PHASE_COUNTED,		/* send --count passes more */
	PHASE_STOP,
};

void plan_set_phase(enum phase phase);
/* Decides what is due next. Returns false when nothing ever will be. */
bool plan_advance(struct conn *conn);
size_t plan_sendable(const struct conn *conn);
size_t plan_receivable(const struct conn *conn);

/* traffic_io.c: one system call each; false means that it would block. */
bool io_send(struct conn *conn);
bool io_receive(struct conn *conn);
void io_send_urgent(struct conn *conn);
void io_receive_urgent(struct conn *conn);

/* traffic_workers.c */
void workers_create(struct conn *conns);
void workers_release(void);
void workers_join(void);

/* traffic_epoll.c */
void epoll_work(struct conn *conns);

/* traffic_measure.c */
struct sample {
	double seconds;
	uint64_t messages;
	uint64_t bytes;
};

struct sample sample_take(const struct conn *conns);
void sleep_seconds(double seconds);
/* Releases the workers, waits for them, and returns what the timed phase did. */
struct sample measure_load(const struct conn *conns);

/* traffic_watchdog.c */
void watchdog_start(const struct conn *conns);
void watchdog_note_progress(void);

#endif
