// SPDX-License-Identifier: GPL-2.0
/*
 * What the streams carry: one table of noise, repeated, which each stream
 * enters at a place of its own. Sending costs nothing, and checking a memcmp().
 */

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common.h"
#include "pattern.h"

#define STREAM_STRIDE 7919

/* The tail repeats the head, so that no chunk has to wrap. */
uint8_t pattern[PATTERN_LONG_PERIOD + PATTERN_MAX_CHUNK];
static size_t size;

void pattern_init(size_t period, size_t chunk)
{
	uint32_t state = 1;
	size_t i;

	/* No byte is 0, as those of a fresh buffer are. */
	for (i = 0; i < period; i++) {
		state = state * 1664525 + 1013904223;
		pattern[i] = state >> 24 ?: 1;
	}
	for (size = period + chunk; i < size; i++)
		pattern[i] = pattern[i - period];
}

int pattern_file(void)
{
	int fd = memfd_create("pattern", 0);

	if (fd < 0 || write(fd, pattern, size) != (ssize_t)size)
		err(1, "cannot make the file for sendfile()");
	return fd;
}

uint32_t pattern_origin(uint32_t seed, unsigned int conn_id, bool direction)
{
	return (seed + (2ULL * conn_id + direction) * STREAM_STRIDE) % PATTERN_PERIOD;
}

void pattern_check(const uint8_t *bytes, size_t len, uint32_t origin, uint64_t offset,
		   unsigned int conn_id)
{
	const uint8_t *expected = pattern_at(origin + offset);
	size_t i = 0;

	if (!memcmp(bytes, expected, len))
		return;

	while (bytes[i] == expected[i])
		i++;
	errx(1, "connection %u: wrong byte at offset %" PRIu64 ": 0x%02x, not 0x%02x",
	     conn_id, offset + i, bytes[i], expected[i]);
}
