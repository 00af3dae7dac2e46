// SPDX-License-Identifier: GPL-2.0
/* Time, options, signals, threads and checked data, for the cases. */

#include <stdlib.h>
#include <sys/time.h>
#include <time.h>

#include "parity.h"

/* More than a delayed ACK, and less than a cork. */
#define SETTLE_MS	100
#define AWAIT_MS	5000

_Atomic int signals_caught;
unsigned char stream[PLENTY];

void sleep_ms(long ms)
{
	struct timespec left = { ms / 1000, ms % 1000 * 1000000 };

	while (nanosleep(&left, &left))
		;
}

long clock_ms(void)
{
	return now_ns() / 1000000;
}

void settle(void)
{
	sleep_ms(SETTLE_MS);
}

int settled_events(int fd)
{
	struct pollfd event = { .fd = fd, .events = POLLIN | POLLPRI | POLLOUT | POLLRDHUP };

	settle();
	NEED(poll(&event, 1, 0));
	return event.revents;
}

void await(int fd, int events)
{
	struct pollfd event = { .fd = fd, .events = events };
	int ready;

	do {
		ready = poll(&event, 1, AWAIT_MS);
	} while (ready < 0 && errno == EINTR);
	ENSURE(ready == 1);
}

int edge_watcher(int fd, int events)
{
	struct epoll_event event = { .events = events | EPOLLET };
	int epoll = NEED(epoll_create1(0));

	NEED(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
	return epoll;
}

int next_edge(int epoll)
{
	struct epoll_event event = {};

	settle();
	NEED(epoll_wait(epoll, &event, 1, 0));
	return event.events;
}

int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

int get_option(int fd, int level, int name)
{
	socklen_t size = sizeof(int);
	int value = 0;

	return getsockopt(fd, level, name, &value, &size) ?: value;
}

void set_timeout(int fd, int name, long ms)
{
	struct timeval limit = { ms / 1000, ms % 1000 * 1000 };

	NEED(setsockopt(fd, SOL_SOCKET, name, &limit, sizeof(limit)));
}

void set_linger(int fd, int seconds)
{
	struct linger linger = { .l_onoff = 1, .l_linger = seconds };

	NEED(setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)));
}

int limit_buffers(int fd)
{
	NEED(set_option(fd, SOL_SOCKET, SO_SNDBUF, 64 * KIB));
	NEED(set_option(fd, SOL_SOCKET, SO_RCVBUF, 64 * KIB));
	return fd;
}

int ask(int fd, unsigned long request)
{
	int value = 0;

	return ioctl(fd, request, &value) ?: value;
}

int unblocked(int fd)
{
	int on = 1;

	NEED(ioctl(fd, FIONBIO, &on));
	return fd;
}

long say(int fd, const char *text)
{
	return send(fd, text, strlen(text), 0);
}

void reset(int fd)
{
	set_linger(fd, 0);
	NEED(close(fd));
	settle();
}

static void on_signal(int number)
{
	signals_caught++;
}

int catch_signal(int number, int flags)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = flags };

	NEED(sigaction(number, &action, NULL));
	return number;
}

void alarm_ms(long first, long interval)
{
	struct itimerval timer = { { 0, interval * 1000 }, { 0, first * 1000 } };

	NEED(setitimer(ITIMER_REAL, &timer, NULL));
}

static void *job_run(void *arg)
{
	struct job *job = arg;

	job->result = job->call(job->fd);
	job->error = errno;
	return NULL;
}

struct job *job_start(long (*call)(int fd), int fd)
{
	struct job *job = malloc(sizeof(*job));
	sigset_t all, ours;

	ENSURE(job);
	*job = (struct job){ .call = call, .fd = fd };
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &ours);
	ENSURE(!pthread_create(&job->thread, NULL, job_run, job));
	pthread_sigmask(SIG_SETMASK, &ours, NULL);
	return job;
}

long job_end(struct job *job)
{
	pthread_join(job->thread, NULL);
	errno = job->error;
	return job->result;
}

void stream_init(void)
{
	unsigned int state = 1;

	for (long i = 0; i < PLENTY; i++) {
		state = state * 1664525 + 1013904223;
		stream[i] = state >> 24;
	}
}

long stream_send(int fd)
{
	return send(fd, stream, PLENTY, 0);
}

long stream_fill(int fd)
{
	long sent = 0, part;

	while ((part = send(fd, stream + sent, PLENTY - sent, MSG_DONTWAIT)) > 0) {
		sent += part;
		settle();
	}
	ENSURE(part < 0 && errno == EAGAIN);
	return sent;
}

long stream_drain(int fd)
{
	unsigned char data[32 * KIB];
	long got = 0, part;

	while ((part = read(fd, data, sizeof(data))) > 0) {
		ENSURE(got + part <= PLENTY && !memcmp(data, stream + got, part));
		got += part;
	}
	return part ?: got;
}

long stream_drain_late(int fd)
{
	sleep_ms(500);
	return stream_drain(fd);
}
