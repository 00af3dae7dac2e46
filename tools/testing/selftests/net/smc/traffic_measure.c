// SPDX-License-Identifier: GPL-2.0
/* Takes the load through its phases, and times the one that counts. */

#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "meter.h"
#include "traffic.h"

#define POLL_SECONDS 0.02

void sleep_seconds(double seconds)
{
	struct timespec time = { .tv_sec = seconds };

	time.tv_nsec = (seconds - time.tv_sec) * 1e9;
	clock_nanosleep(CLOCK_MONOTONIC, 0, &time, NULL);
}

struct sample sample_take(const struct conn *conns)
{
	struct sample sample = { .seconds = now_ns() / 1e9 };
	unsigned int i;

	for (i = 0; i < opt.conns; i++) {
		sample.messages += LOAD(conns[i].messages);
		sample.bytes += LOAD(conns[i].tx.pos) + LOAD(conns[i].rx.pos);
	}
	return sample;
}

static struct sample sample_since(const struct conn *conns, struct sample start)
{
	struct sample sample = sample_take(conns);

	sample.seconds -= start.seconds;
	sample.messages -= start.messages;
	sample.bytes -= start.bytes;
	return sample;
}

static void announce_ready(const struct conn *conns)
{
	unsigned int i;
	int fd;

	for (i = 0; i < opt.conns; i++)
		while (!LOAD(conns[i].messages))
			sleep_seconds(POLL_SECONDS);

	fd = open(opt.ready_file, O_WRONLY | O_CREAT, 0644);
	if (fd < 0)
		err(1, "cannot create %s", opt.ready_file);
	close(fd);
}

static struct sample measure_window(const struct conn *conns)
{
	static uint64_t before[MAX_CONNS];
	struct sample sample;
	unsigned int i;

	for (i = 0; i < opt.conns; i++)
		before[i] = LOAD(conns[i].messages);
	sample = sample_take(conns);
	meter_open();
	sleep_seconds(opt.seconds);
	meter_close();
	sample = sample_since(conns, sample);
	for (i = 0; i < opt.conns; i++)
		meter_note_share(LOAD(conns[i].messages) - before[i]);
	return sample;
}

struct sample measure_load(const struct conn *conns)
{
	struct sample sample = sample_take(conns);

	plan_set_phase(opt.seconds || opt.until_file ? PHASE_OPEN : PHASE_COUNTED);
	workers_release();
	if (opt.ready_file)
		announce_ready(conns);

	if (opt.seconds) {
		sleep_seconds(opt.warmup);
		sample = measure_window(conns);
		plan_set_phase(PHASE_STOP);
		workers_join();
		return sample;
	}

	while (opt.until_file && access(opt.until_file, F_OK))
		sleep_seconds(POLL_SECONDS);
	plan_set_phase(PHASE_COUNTED);
	workers_join();
	return sample_since(conns, sample);
}
