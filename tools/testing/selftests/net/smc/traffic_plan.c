// SPDX-License-Identifier: GPL-2.0
/* What each mode sends, and when. */

#include <sys/socket.h>

#include "meter.h"
#include "traffic.h"

static enum phase current_phase;

void plan_set_phase(enum phase phase)
{
	STORE(current_phase, phase);
}

static bool has_replies(void)
{
	return opt.mode != MODE_UPLOAD && opt.mode != MODE_DOWNLOAD;
}

static bool takes_turns(void)
{
	return opt.mode == MODE_ECHO || opt.mode == MODE_URGENT;
}

static void begin_message(struct conn *conn)
{
	conn->boundary += opt.sizes[conn->started++ % opt.nr_sizes];
}

static bool wants_another_message(struct conn *conn)
{
	switch (LOAD(current_phase)) {
	case PHASE_OPEN:
		return true;
	case PHASE_COUNTED:
		return conn->counted++ < (uint64_t)opt.count * opt.nr_sizes;
	default:
		return false;
	}
}

static void advance_driver(struct conn *conn)
{
	if (conn->tx.ended || conn->tx.pos < conn->boundary ||
	    (takes_turns() && conn->rx.pos < conn->boundary))
		return;

	STORE(conn->messages, conn->started);
	if ((opt.seconds || opt.pause) && takes_turns()) {
		uint64_t now = now_ns();

		if (conn->started && opt.seconds)
			meter_note_latency(now - conn->since);
		if (opt.pause) {
			sleep_seconds(opt.pause);
			now = now_ns();
		}
		conn->since = now;
	}
	if (wants_another_message(conn)) {
		begin_message(conn);
		conn->tx_due = conn->boundary;
		return;
	}

	if (shutdown(conn->fd, SHUT_WR))
		err(1, "connection %u: shutdown", conn->id);
	conn->tx.ended = true;
}

static void advance_follower(struct conn *conn)
{
	if (takes_turns()) {
		if (conn->rx.pos >= conn->boundary) {
			conn->tx_due = conn->boundary;
			begin_message(conn);
		}
	} else if (opt.mode == MODE_DUPLEX || (opt.mode == MODE_HALFCLOSE && conn->rx.ended)) {
		conn->tx_due = conn->rx.pos;
	}
}

bool plan_advance(struct conn *conn)
{
	if (conn->drives)
		advance_driver(conn);
	else
		advance_follower(conn);
	return plan_sendable(conn) || plan_receivable(conn);
}

static size_t chunk(uint64_t len)
{
	return len < MAX_CHUNK ? len : MAX_CHUNK;
}

size_t plan_sendable(const struct conn *conn)
{
	return conn->tx.ended ? 0 : chunk(conn->tx_due - conn->tx.pos);
}

size_t plan_receivable(const struct conn *conn)
{
	if (conn->rx.ended)
		return 0;
	if (!conn->drives)
		return MAX_CHUNK;
	/* No more than the replies, so that the receipt stays in the socket. */
	return has_replies() ? chunk(conn->tx.pos - conn->rx.pos) : 0;
}
