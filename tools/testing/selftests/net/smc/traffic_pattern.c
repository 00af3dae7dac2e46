// SPDX-License-Identifier: GPL-2.0
/*
 * What the streams carry: one table of noise, repeated, which each stream
 * enters at a place of its own. Sending costs nothing, and checking a memcmp().
 */

#include <err.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "traffic.h"

/* A prime, so that bytes left from an earlier lap of a ring buffer never match. */
#define PERIOD		131071
#define STREAM_STRIDE	7919

/* The tail repeats the head, so that no chunk has to wrap. */
static uint8_t table[PERIOD + MAX_CHUNK];
static int table_fd = -1;

void pattern_init(void)
{
	uint32_t state = 1;
	size_t i;

	/* No byte is 0, as those of a fresh buffer are. */
	for (i = 0; i < PERIOD; i++) {
		state = state * 1664525 + 1013904223;
		table[i] = state >> 24 ?: 1;
	}
	for (; i < sizeof(table); i++)
		table[i] = table[i - PERIOD];

	if (!opt.sendfile)
		return;
	table_fd = memfd_create("pattern", 0);
	if (table_fd < 0 || write(table_fd, table, sizeof(table)) != sizeof(table))
		err(1, "cannot make the file for sendfile()");
}

uint32_t pattern_origin(uint32_t seed, unsigned int conn_id, bool from_driver)
{
	return (seed + (2ULL * conn_id + from_driver) * STREAM_STRIDE) % PERIOD;
}

const uint8_t *pattern_at(const struct stream *stream)
{
	return table + (stream->origin + stream->pos) % PERIOD;
}

int pattern_file_at(const struct stream *stream, off_t *offset)
{
	*offset = pattern_at(stream) - table;
	return table_fd;
}

void pattern_check(const struct conn *conn, size_t len)
{
	const uint8_t *expected = pattern_at(&conn->rx);
	size_t i = 0;

	if (!memcmp(conn->buf, expected, len))
		return;

	while (conn->buf[i] == expected[i])
		i++;
	errx(1, "connection %u: wrong byte at offset %" PRIu64 ": 0x%02x, not 0x%02x",
	     conn->id, conn->rx.pos + i, conn->buf[i], expected[i]);
}
