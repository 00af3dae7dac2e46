// SPDX-License-Identifier: GPL-2.0
/* The greeting before a connection's payload, and the receipt after it. */

#include <endian.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <unistd.h>

#include "traffic.h"

/* Big-endian. The client chooses the values, and the server returns them. */
struct greeting {
	uint32_t workload;
	uint32_t seed;
	uint32_t id;
};

static void send_whole(const struct conn *conn, const void *data, ssize_t len, const char *what)
{
	if (send(conn->fd, data, len, 0) != len)
		err(1, "connection %u: cannot send the %s", conn->id, what);
}

static void receive_whole(const struct conn *conn, void *data, ssize_t len, const char *what)
{
	ssize_t got = recv(conn->fd, data, len, MSG_WAITALL);

	if (got < 0)
		err(1, "connection %u: cannot receive the %s", conn->id, what);
	if (got != len)
		errx(1, "connection %u: the stream ended before the %s", conn->id, what);
	watchdog_note_progress();
}

/* A hash of the options that both ends must share. */
static uint32_t workload(void)
{
	uint32_t hash = opt.mode * MAX_CONNS + opt.conns;
	unsigned int i;

	for (i = 0; i < opt.nr_sizes; i++)
		hash = hash * 1000003 + opt.sizes[i];
	return hash;
}

static struct greeting receive_greeting(struct conn *conn)
{
	struct greeting greeting;

	receive_whole(conn, &greeting, sizeof(greeting), "greeting");
	if (ntohl(greeting.workload) != workload())
		errx(1, "wrong greeting: do both ends have the same --mode, --conns and --size?");

	conn->id = ntohl(greeting.id);
	conn->tx.origin = pattern_origin(ntohl(greeting.seed), conn->id, conn->drives);
	conn->rx.origin = pattern_origin(ntohl(greeting.seed), conn->id, !conn->drives);
	return greeting;
}

void exchange_greetings(struct conn *conns, bool is_client)
{
	/* The seed keeps what an earlier run left in a buffer from passing. */
	struct greeting greeting = { .workload = htonl(workload()), .seed = htonl(getpid()) };
	unsigned int i;

	for (i = 0; i < opt.conns; i++) {
		if (is_client)
			greeting.id = htonl(i);
		else
			greeting = receive_greeting(&conns[i]);
		send_whole(&conns[i], &greeting, sizeof(greeting), "greeting");
	}

	for (i = 0; is_client && i < opt.conns; i++) {
		receive_greeting(&conns[i]);
		if (conns[i].id != i)
			errx(1, "connection %u got the greeting of connection %u", i, conns[i].id);
	}
}

static void check_receipt(const struct conn *conn)
{
	uint64_t receipt;
	ssize_t extra;

	receive_whole(conn, &receipt, sizeof(receipt), "receipt");
	if (be64toh(receipt) != conn->tx.pos)
		errx(1, "connection %u: sent %" PRIu64 " bytes, but the peer got %" PRIu64,
		     conn->id, conn->tx.pos, (uint64_t)be64toh(receipt));

	extra = recv(conn->fd, &receipt, sizeof(receipt), 0);
	if (extra < 0)
		err(1, "connection %u: no clean end", conn->id);
	if (extra)
		errx(1, "connection %u: bytes follow the receipt", conn->id);
}

void exchange_receipts(struct conn *conns)
{
	struct conn *conn;

	for (conn = conns; conn < conns + opt.conns; conn++) {
		uint64_t receipt = htobe64(conn->rx.pos);

		if (conn->drives)
			check_receipt(conn);
		else
			send_whole(conn, &receipt, sizeof(receipt), "receipt");
		if (close(conn->fd))
			err(1, "connection %u: close", conn->id);
		watchdog_note_progress();
	}
}
