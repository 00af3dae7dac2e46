/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SMC_SELFTEST_PATTERN_H
#define SMC_SELFTEST_PATTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A prime, so that bytes left from an earlier lap of a ring buffer never match. */
#define PATTERN_PERIOD		131071
/* Another, with which sendfile() takes each reply from other pages than the last. */
#define PATTERN_LONG_PERIOD	1000003
#define PATTERN_MAX_CHUNK	(1 << 20)

extern uint8_t pattern[];

/* From then on, @chunk bytes can be read at any place. */
void pattern_init(size_t period, size_t chunk);
/* A file with the same bytes, for sendfile(). */
int pattern_file(void);

/* The rest is for PATTERN_PERIOD. */

/* Where one direction of a connection enters the pattern. */
uint32_t pattern_origin(uint32_t seed, unsigned int conn_id, bool direction);

static inline const uint8_t *pattern_at(uint64_t place)
{
	return pattern + place % PATTERN_PERIOD;
}

/* Exits unless @bytes are those from @offset on of the stream that entered at @origin. */
void pattern_check(const uint8_t *bytes, size_t len, uint32_t origin, uint64_t offset,
		   unsigned int conn_id);

#endif
