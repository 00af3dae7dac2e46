// SPDX-License-Identifier: GPL-2.0
/* Latency and fairness within a timed window, which a profiler can find too. */

#include <stdbool.h>
#include <stdio.h>

#include "meter.h"

/* Each doubling has 128 buckets, so a percentile is within 1%. */
#define STEP_BITS	7
#define STEPS		(1 << STEP_BITS)

/* A no-op with "SMC" and @n as its operand, for an emulator to watch for. */
#ifdef __x86_64__
#define MARK(n) ({ asm volatile(".balign 8; .byte 0x0f, 0x1f, 0x80, 0x53, 0x4d, 0x43, " #n); })
#else
#define MARK(n)
#endif

static uint64_t buckets[64 * STEPS];
static bool is_open;
static uint64_t nr_shares, least_share, all_shares;

void meter_open(void)
{
	__atomic_store_n(&is_open, true, __ATOMIC_RELAXED);
	MARK(0);
}

void meter_close(void)
{
	MARK(1);
	__atomic_store_n(&is_open, false, __ATOMIC_RELAXED);
}

void meter_note_latency(uint64_t nanoseconds)
{
	int shift = 63 - STEP_BITS - __builtin_clzll(nanoseconds | STEPS);

	if (__atomic_load_n(&is_open, __ATOMIC_RELAXED))
		__atomic_fetch_add(&buckets[shift * STEPS + (nanoseconds >> shift)], 1,
				   __ATOMIC_RELAXED);
}

void meter_note_share(uint64_t messages)
{
	if (!nr_shares++ || messages < least_share)
		least_share = messages;
	all_shares += messages;
}

static void print_percentile(unsigned int percent, uint64_t count)
{
	uint64_t seen = buckets[0];
	unsigned int i = 0, shift;

	while (seen * 100 < count * percent)
		seen += buckets[++i];
	shift = i < STEPS ? 0 : i / STEPS - 1;
	printf(" p%u_us=%.1f", percent, ((uint64_t)(i - shift * STEPS) << shift) / 1e3);
}

void meter_print(void)
{
	uint64_t count = 0;
	unsigned int i;

	for (i = 0; i < 64 * STEPS; i++)
		count += buckets[i];
	if (count) {
		print_percentile(50, count);
		print_percentile(99, count);
	}
	if (all_shares)
		printf(" fairness=%.3f", (double)least_share * nr_shares / all_shares);
}
