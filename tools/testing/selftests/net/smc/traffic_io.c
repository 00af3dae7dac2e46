// SPDX-License-Identifier: GPL-2.0
/* The system calls that move the payload. */

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#include "traffic.h"

static const uint8_t *next_bytes(const struct stream *stream)
{
	return pattern_at(stream->origin + stream->pos);
}

static ssize_t send_pattern(const struct conn *conn, size_t len)
{
	off_t offset;

	if (!opt.sendfile)
		return send(conn->fd, next_bytes(&conn->tx), len, 0);

	offset = next_bytes(&conn->tx) - pattern;
	return sendfile(conn->fd, pattern_fd, &offset, len);
}

static ssize_t send_with_corruption(const struct conn *conn, size_t len)
{
	uint64_t intact = opt.corrupt_at - conn->tx.pos;
	uint8_t wrong = *next_bytes(&conn->tx) ^ 1;

	if (!intact)
		return send(conn->fd, &wrong, 1, 0);
	return send_pattern(conn, len < intact ? len : intact);
}

/* Returns false if the call would only have blocked. */
static bool handle_error(struct conn *conn, struct stream *stream, const char *call)
{
	if (errno == EAGAIN && opt.epoll)
		return false;
	if (!opt.peer_dies || (errno != ECONNRESET && errno != EPIPE))
		err(1, "connection %u: %s at offset %" PRIu64, conn->id, call, stream->pos);
	stream->ended = true;
	return true;
}

bool io_send(struct conn *conn)
{
	size_t len = plan_sendable(conn);
	ssize_t sent;

	if (conn->drives && opt.corrupt_at != NO_CORRUPTION)
		sent = send_with_corruption(conn, len);
	else
		sent = send_pattern(conn, len);
	if (sent < 0)
		return handle_error(conn, &conn->tx, "send");

	STORE(conn->tx.pos, conn->tx.pos + sent);
	return true;
}

bool io_receive(struct conn *conn)
{
	ssize_t got = recv(conn->fd, conn->buf, plan_receivable(conn), 0);

	if (got < 0)
		return handle_error(conn, &conn->rx, "recv");
	if (!got && conn->drives && !opt.peer_dies)
		errx(1, "connection %u: the replies ended at offset %" PRIu64 " of %" PRIu64,
		     conn->id, conn->rx.pos, conn->tx.pos);

	pattern_check(conn->buf, got, conn->rx.origin, conn->rx.pos, conn->id);
	STORE(conn->rx.pos, conn->rx.pos + got);
	conn->rx.ended = !got;
	return true;
}

/* Never the byte that comes next in the stream, so it cannot pass as payload. */
static uint8_t urgent_byte(struct stream stream, uint64_t boundary)
{
	stream.pos = boundary;
	return ~*next_bytes(&stream);
}

void io_send_urgent(struct conn *conn)
{
	uint8_t byte = urgent_byte(conn->tx, conn->boundary);

	if (send(conn->fd, &byte, 1, MSG_OOB) != 1)
		err(1, "connection %u: cannot send an urgent byte", conn->id);
}

/* Takes the urgent byte ahead of the message that was sent before it. */
void io_receive_urgent(struct conn *conn)
{
	struct pollfd event = { .fd = conn->fd, .events = POLLPRI | POLLRDHUP };
	uint8_t expected = urgent_byte(conn->rx, conn->boundary);
	uint8_t byte;

	if (poll(&event, 1, -1) < 0)
		err(1, "poll");
	/* The stream has ended, or broken: the next receive tells which. */
	if (!(event.revents & POLLPRI))
		return;

	if (recv(conn->fd, &byte, 1, MSG_OOB) != 1)
		err(1, "connection %u: cannot receive an urgent byte", conn->id);
	if (byte != expected)
		errx(1, "connection %u: wrong urgent byte: 0x%02x, not 0x%02x",
		     conn->id, byte, expected);
}
