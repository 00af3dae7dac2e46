// SPDX-License-Identifier: GPL-2.0
/* Turns a hang into a failure that says where the connections stood. */

#include <inttypes.h>
#include <pthread.h>
#include <string.h>

#include "traffic.h"

#define TICK_SECONDS	0.5
#define MAX_REPORTED	8

/* Progress that is not payload: set-up and close. */
static uint64_t steps;

void watchdog_note_progress(void)
{
	__atomic_fetch_add(&steps, 1, __ATOMIC_RELAXED);
}

static void report(const struct conn *conns)
{
	unsigned int reported = 0;
	unsigned int i;

	for (i = 0; i < opt.conns && reported < MAX_REPORTED; i++) {
		if (!LOAD(conns[i].fd) || LOAD(conns[i].tx.ended) || LOAD(conns[i].rx.ended))
			continue;
		warnx("connection %u: sent %" PRIu64 ", received %" PRIu64,
		      LOAD(conns[i].id), LOAD(conns[i].tx.pos), LOAD(conns[i].rx.pos));
		reported++;
	}
}

static void *watch(void *conns)
{
	double started = sample_take(conns).seconds;
	uint64_t last_progress = 0;
	/* Counted in ticks, so that a pause of the whole machine is not a stall. */
	double idle = 0;

	for (;;) {
		struct sample now;
		uint64_t progress;

		sleep_seconds(TICK_SECONDS);
		now = sample_take(conns);
		progress = now.bytes + LOAD(steps);
		idle = progress == last_progress ? idle + TICK_SECONDS : 0;
		last_progress = progress;

		if (idle > opt.stall) {
			report(conns);
			errx(1, "%s for %g s", progress ? "nothing moved" : "no peer", opt.stall);
		}
		if (now.seconds - started > opt.timeout) {
			report(conns);
			errx(1, "not finished after %g s", opt.timeout);
		}
	}
	return NULL;
}

void watchdog_start(const struct conn *conns)
{
	pthread_t thread;
	int error = pthread_create(&thread, NULL, watch, (void *)conns);

	if (error)
		errx(1, "cannot create the watchdog: %s", strerror(error));
}
