/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A case makes socket calls and writes what it sees into a transcript. It
 * expects nothing itself: its transcript on TCP is the specification.
 */
#ifndef SMC_SELFTEST_PARITY_H
#define SMC_SELFTEST_PARITY_H

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common.h"
#include "diag.h"

#define KIB	1024L
#define MIB	(1024 * KIB)
/* More than the buffers of both ends hold, with limit_buffers() on TCP too. */
#define PLENTY	MIB

/* parity_transport.c */

enum api { API_TCP, API_AF_SMC, API_IPPROTO_SMC };

struct mode {
	const char *name;
	enum api api[2];	/* by side */
	bool loopback;		/* which has no RDMA device, so SMC-R declines */
};

struct ends {
	int listener, client, server;
};

extern const struct mode *mode;
extern struct in_addr server_host;

/* What must carry the connections of the current mode. */
enum transport carrier(void);
/* On dibs-lo, a sender writes straight into the reader's buffer. */
bool has_send_buffer(void);
/* As that of TCP does, and that of SMC-R on the Rust layer. */
bool send_buffer_grows(void);
int socket_with(enum side side, enum api api, int family);
int new_socket(enum side side);
int new_socket6(enum side side);
struct sockaddr_in endpoint(int port);
int local_port(int fd);
int bind_to(int fd, int port);
int connect_to(int fd, int port);
int disconnect(int fd);
int listening(int fd, int backlog);
int new_listener(void);
int new_client(int listener);
/* These three prove that the mode's carrier is in use. */
void prove(int fd, enum side side);
int accepted(int listener);
struct ends connect_ends(int listener, int client);
struct ends new_ends(void);
/* A port where nobody listens. */
int closed_port(void);
/* Fills a listener's queue, so that it ignores SYNs until one is accepted. */
int full_listener(void);

/* parity_transcript.c */

#define TRANSCRIPT_SIZE	8192

extern char *transcript;

long record(int line, const char *what, long result);
long required(int line, const char *what, long result);
void record_error(int line, int fd);
void record_events(int line, const char *what, int events);
void record_recv(int line, int fd, size_t length, int flags);

/* Records a result, or the error if it is negative. */
#define SEE(call)	record(__LINE__, #call, (call))
/* For a result such as a descriptor, of which only success matters. */
#define SEE_OK(call)	record(__LINE__, #call, (call) < 0 ? -1 : 0)
/* Fails the case, on TCP too, if the result is negative... */
#define NEED(call)	required(__LINE__, #call, (call))
/* ...or if the condition is false. */
#define ENSURE(truth)	required(__LINE__, #truth, (truth) ? 0 : -1)
#define SEE_ERROR(fd)	record_error(__LINE__, fd)
#define SEE_POLL(fd)	record_events(__LINE__, "poll " #fd, settled_events(fd))
#define SEE_EDGE(epoll)	record_events(__LINE__, "epoll", next_edge(epoll))
#define SEE_RECV(fd, length, flags) record_recv(__LINE__, fd, length, flags)
/* What has arrived once things have settled. */
#define SEE_DATA(fd)	(settle(), SEE_RECV(fd, 64, MSG_DONTWAIT))

/* parity_util.c */

struct job {
	pthread_t thread;
	long (*call)(int fd);
	int fd, error;
	long result;
};

void sleep_ms(long ms);
long clock_ms(void);
/* Waits long enough for the peer to see all that was done. */
void settle(void);
int settled_events(int fd);
void await(int fd, int events);
int edge_watcher(int fd, int events);
int next_edge(int epoll);
int set_option(int fd, int level, int name, int value);
int get_option(int fd, int level, int name);
void set_timeout(int fd, int name, long ms);
void set_linger(int fd, int seconds);
int limit_buffers(int fd);
int ask(int fd, unsigned long request);
int unblocked(int fd);
long say(int fd, const char *text);
void reset(int fd);

/* Counts a signal in signals_caught, and returns the signal. */
int catch_signal(int number, int flags);
void alarm_ms(long first, long interval);
extern _Atomic int signals_caught;

/* Makes a call in a thread, which gets no signals. job_end() gives its result. */
struct job *job_start(long (*call)(int fd), int fd);
long job_end(struct job *job);

/* PLENTY bytes that do not repeat. */
extern unsigned char stream[PLENTY];
void stream_init(void);
long stream_send(int fd);
/* Sends until nothing more fits, and returns how much did. */
long stream_fill(int fd);
/* Reads to the end, checks every byte, and returns the count or the error. */
long stream_drain(int fd);
long stream_drain_late(int fd);

/* The cases */

struct parity_case {
	const char *name;
	void (*run)(void);
	/* Where the protocol forces a difference: the values seen over SMC-R. */
	const char *forced;
	/* Unless this says that there is none. */
	bool (*is_spared)(void);
	/* For a case that differs with round_number: how many it has. */
	unsigned int rounds;
};

extern unsigned int round_number;

#define CASE(function)	{ .name = #function, .run = function }

extern const struct parity_case connect_cases[], listen_cases[], send_cases[], recv_cases[],
	urgent_cases[], event_cases[], option_cases[], name_cases[], close_cases[],
	landlock_cases[], random_cases[], forced_cases[];

#endif
