// SPDX-License-Identifier: GPL-2.0
/* The threads that carry the load: one for each connection, or one with epoll. */

#include <pthread.h>
#include <string.h>

#include "traffic.h"

#define STACK_SIZE (256 * 1024)

static pthread_t threads[MAX_CONNS];
static unsigned int nr_threads;
static pthread_barrier_t start_line;

static void send_step(struct conn *conn)
{
	io_send(conn);
	if (opt.mode == MODE_URGENT && conn->drives && conn->tx.pos == conn->boundary)
		io_send_urgent(conn);
}

static void receive_step(struct conn *conn)
{
	if (opt.mode == MODE_URGENT && !conn->drives && conn->rx.pos == conn->tx_due)
		io_receive_urgent(conn);
	io_receive(conn);
}

static void *blocking_worker(void *conn)
{
	pthread_barrier_wait(&start_line);
	while (plan_advance(conn)) {
		if (plan_sendable(conn))
			send_step(conn);
		else
			receive_step(conn);
	}
	return NULL;
}

static void *epoll_worker(void *conns)
{
	pthread_barrier_wait(&start_line);
	epoll_work(conns);
	return NULL;
}

void workers_create(struct conn *conns)
{
	pthread_attr_t attr;
	unsigned int i;

	nr_threads = opt.epoll ? 1 : opt.conns;
	pthread_barrier_init(&start_line, NULL, nr_threads + 1);
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, STACK_SIZE);

	for (i = 0; i < nr_threads; i++) {
		int error = pthread_create(&threads[i], &attr,
					   opt.epoll ? epoll_worker : blocking_worker, &conns[i]);

		if (error)
			errx(1, "cannot create thread %u: %s", i, strerror(error));
		watchdog_note_progress();
	}
	pthread_attr_destroy(&attr);
}

void workers_release(void)
{
	pthread_barrier_wait(&start_line);
}

void workers_join(void)
{
	unsigned int i;

	for (i = 0; i < nr_threads; i++)
		pthread_join(threads[i], NULL);
}
