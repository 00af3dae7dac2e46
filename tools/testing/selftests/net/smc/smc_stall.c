// SPDX-License-Identifier: GPL-2.0
/*
 * Counts the steps that the kernel takes for one connection, and then plays a
 * scene for each: the same connection, stalled at that step, while others come
 * and go. README has the options.
 */

#include <arpa/inet.h>
#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "parse.h"
#include "stall.h"

#define CONTROL_PORT	7650
/* The shortest time-out of a handshake. */
#define BRIEF_MS	1000
/* For what the kernel does after the last call on a socket. */
#define AFTERMATH_MS	500
/* A sleeper has connected by the end of the stall, and not yet read. */
#define SLEEPER_LEAD_MS	700
#define LONGEST_RETRY_MS 60000

struct options opt = {
	.server.sin_family = AF_INET, .stock = NEITHER, .contact = WARM, .seed = 1, .every = 1,
	.least_steps = 1,
};

static const char * const contact_names[] = { "first", "cold", "warm" };

static unsigned int port;
static struct {
	unsigned int struck, missed, on_smcr, on_tcp, broken;
} tally;
static struct {
	unsigned int step, ms;
	char where[TEXT_LEN];
} last_stall;

static void fail(const char *why)
{
	if (!last_stall.step)
		errx(1, "%s, before any stall", why);
	errx(1, "%s, after %u ms at step %u: %s", why, last_stall.ms, last_stall.step,
	     last_stall.where);
}

/* Of each host but a stock one, if @ours_only. */
static void ask_hosts(enum request request, bool ours_only)
{
	for (enum side side = CLIENT; side <= (opt.one_host ? CLIENT : SERVER); side++) {
		struct answer answer = {};

		if (!ours_only || side != opt.stock)
			answer = ask(side, request, 0);
		if (answer.text[0])
			fail(answer.text);
	}
}

static void look(unsigned int id, struct record ends[2])
{
	ends[CLIENT] = ask(CLIENT, LOOK, id).record;
	ends[SERVER] = ask(SERVER, LOOK, id).record;
}

static void await_ends(unsigned int id, struct record ends[2], bool is_brief)
{
	ends[CLIENT] = ask(CLIENT, AWAIT_END, id).record;
	if (is_owed(&ends[CLIENT]) && (is_brief || opt.stock == NEITHER))
		ask(SERVER, AWAIT_DATA, id);
	else if (!ends[CLIENT].received)
		pause_ms(AFTERMATH_MS);
	ends[SERVER] = ask(SERVER, LOOK, id).record;
	if (ends[SERVER].state == RUNNING)
		ends[SERVER] = ask(SERVER, AWAIT_END, id).record;
}

/* SMC-R must come back, though a host may keep to TCP for a while after a failure. */
static void probe(unsigned int step)
{
	unsigned int ms = 100;

	for (unsigned int id = step * SLOTS + FIRST_PROBE; id < (step + 1) * SLOTS; id++) {
		struct record ends[2];

		client_start(id, port);
		await_ends(id, ends, false);
		if (!judge(id, ends, false))
			fail("a later connection has failed");
		if (worked(ends) && ends[CLIENT].transport == TRANSPORT_SMCR)
			return;
		pause_ms(ms);
		ms = 2 * ms < LONGEST_RETRY_MS ? 2 * ms : LONGEST_RETRY_MS;
	}
	fail("no connection gets SMC-R");
}

static void set_stage(unsigned int step)
{
	probe(step);
	pause_ms(AFTERMATH_MS);
	if (opt.contact != WARM)
		ask_hosts(SETTLE, true);
	if (opt.contact == FIRST) {
		ask_hosts(REGROUP, false);
		ask_hosts(AWAIT_NO_GROUPS, false);
		pause_ms(AFTERMATH_MS);
	}
}

/* Starts the victim, and returns when it has been stalled or has ended. */
static struct answer run_victim(unsigned int id, unsigned int stall_at)
{
	struct record ends[2];
	struct answer answer;

	ask(opt.late, ARM, stall_at);
	client_start(id, port);
	for (unsigned int ms = 0; ms < PATIENCE_MS; ms += AFTERMATH_MS) {
		look(id, ends);
		answer = ask(opt.late, AWAIT_STALL, AFTERMATH_MS);
		if (answer.text[0] ||
		    (ends[CLIENT].state == ENDED && ends[SERVER].state != RUNNING))
			break;
	}
	return answer;
}

/* Passers come at the start of the stall, within it and at its end. */
static void stall(unsigned int first_id, unsigned int ms)
{
	unsigned int lead = ms < SLEEPER_LEAD_MS ? ms : SLEEPER_LEAD_MS;
	unsigned int early = draw(first_id, 'e', ms - lead + 1);

	if (opt.hold) {
		ask(opt.late, HOLD, 0);
		ask(opt.late, ARM, 0);
	}
	/* Not always: it can keep the victim's peer from its next step. */
	if (draw(first_id, 'p', 2))
		client_start(first_id + FIRST_PASSER, port);
	pause_ms(early);
	if (draw(first_id, 'q', 2))
		client_start(first_id + FIRST_PASSER + 1, port);
	pause_ms(ms - lead - early);
	for (unsigned int slot = FIRST_SLEEPER; slot < FIRST_PROBE; slot++)
		client_start(first_id + slot, port);
	pause_ms(lead);
	ask(opt.late, opt.hold ? RELEASE : ARM, 0);
	client_start(first_id + FIRST_PASSER + 2, port);
}

static void judge_scene(unsigned int first_id, bool is_brief)
{
	struct record ends[2];
	bool is_good = true;

	for (unsigned int id = first_id; id < first_id + FIRST_PROBE; id++) {
		if (ask(CLIENT, LOOK, id).record.state == UNSEEN)
			continue;
		await_ends(id, ends, is_brief);
		is_good &= judge(id, ends, is_brief);
		if (!worked(ends) && !shape_of(id)->may_break)
			tally.broken++;
		else if (ends[CLIENT].transport == TRANSPORT_SMCR)
			tally.on_smcr++;
		else if (ends[CLIENT].transport == TRANSPORT_TCP)
			tally.on_tcp++;
	}
	if (!is_good)
		fail("a connection has failed");
	ask_hosts(SETTLE, true);

	/* The server may only now have accepted one that its client had given up. */
	for (unsigned int id = first_id; id < first_id + FIRST_PROBE; id++) {
		look(id, ends);
		if (!judge(id, ends, false))
			fail("a connection has failed");
	}
}

/* Gives the number of steps of a connection that is not stalled. */
static unsigned int rehearse(void)
{
	unsigned int steps;

	set_stage(0);
	steps = run_victim(VICTIM, UINT_MAX).number;
	ask(opt.late, ARM, 0);
	judge_scene(VICTIM, true);
	if (ask(CLIENT, LOOK, VICTIM).record.transport != TRANSPORT_SMCR)
		fail("the connection is not SMC-R");
	if (steps < opt.least_steps || steps >= MAX_STEPS - 1)
		errx(1, "the staller has seen %u steps, and not %u to %u", steps, opt.least_steps,
		     MAX_STEPS - 2);
	return steps;
}

static void play(unsigned int step)
{
	unsigned int id = step * SLOTS + VICTIM, ms = opt.stall_ms[draw(id, 't', opt.stalls)];
	struct answer stalled;

	set_stage(step);
	stalled = run_victim(id, step);
	if (stalled.text[0]) {
		tally.struck++;
		last_stall.step = step;
		last_stall.ms = ms;
		memcpy(last_stall.where, stalled.text, TEXT_LEN);
		if (opt.verbose)
			printf("%u ms at step %u: %s\n", ms, step, stalled.text);
		stall(id, ms);
	} else {
		tally.missed++;
		ask(opt.late, ARM, 0);
	}
	judge_scene(id, !stalled.text[0] || ms < BRIEF_MS);
}

static void sweep(void)
{
	unsigned int steps;

	port = ask(SERVER, LISTEN, 0).number;
	steps = rehearse();
	for (unsigned int step = opt.first_step ?: 1 + opt.seed % opt.every;
	     step <= (opt.last_step ?: steps); step += opt.every)
		play(step);
	probe(MAX_STEPS - 1);
	ask_hosts(SETTLE, true);

	printf("steps=%u struck=%u missed=%u smcr=%u tcp=%u errors=%u\n", steps, tally.struck,
	       tally.missed, tally.on_smcr, tally.on_tcp, tally.broken);
	/* Two paths race, so a connection may take a few steps less than in the rehearsal. */
	if (!tally.struck || tally.missed > 1 + tally.struck / 4)
		errx(1, "%u stalls never struck", tally.missed);
	ask(SERVER, PASS, 0);
}

static void parse_stalls(char *list)
{
	for (opt.stalls = 0; list; opt.stalls++) {
		if (opt.stalls == MAX_STALLS)
			errx(EXIT_USAGE, "--stalls takes at most %d times", MAX_STALLS);
		opt.stall_ms[opt.stalls] = parse_seconds("a stall", strsep(&list, ",")) * 1000;
	}
}

/* N, N-M or N- */
static void parse_steps(char *text)
{
	opt.first_step = parse_number("--step", strsep(&text, "-"), 1, MAX_STEPS - 2);
	if (!text)
		opt.last_step = opt.first_step;
	else if (*text)
		opt.last_step = parse_number("--step", text, opt.first_step, MAX_STEPS - 2);
}

static void parse_contact(char *name)
{
	opt.contact = parse_name("contact", name, contact_names, COUNT(contact_names));
}

static enum side parse_side(const char *name)
{
	return parse_name("side", name, side_names, COUNT(side_names));
}

static void parse_shape(char *name)
{
	opt.shape = shape_named(name);
}

/* Gives this process's side. */
static enum side parse_arguments(int argc, char **argv)
{
	const char *late = "client", *stock = NULL;
	struct setting settings[] = {
		{ "stalls", .parse = parse_stalls },
		{ "shape", .parse = parse_shape },
		{ "contact", .parse = parse_contact },
		{ "regroup", .text = &opt.regroup },
		{ "nonblocking", .number = &opt.nonblocking, 0, 1 },
		{ "hold", .text = &opt.hold },
		{ "release", .text = &opt.release },
		{ "loses-acked", .flag = &opt.loses_acked },
		{ "late", .text = &late },
		{ "stock", .text = &stock },
		{ "least", .number = &opt.least_steps, 1, MAX_STEPS },
		{ "seed", .number = &opt.seed, 0, UINT_MAX },
		{ "every", .number = &opt.every, 1, MAX_STEPS },
		{ "step", .parse = parse_steps },
		{ "verbose", .flag = &opt.verbose },
	};

	opt.shape = shape_named("echo");
	argv = parse_settings(argc, argv, settings, COUNT(settings), 2, "pair|client|server ADDR");
	opt.late = parse_side(late);
	opt.stock = stock ? parse_side(stock) : NEITHER;
	if (inet_pton(AF_INET, argv[1], &opt.server.sin_addr) != 1)
		errx(EXIT_USAGE, "'%s' is not an IPv4 address", argv[1]);
	if (!opt.stalls)
		errx(EXIT_USAGE, "--stalls is missing");
	if (opt.contact == FIRST && !opt.regroup)
		errx(EXIT_USAGE, "--contact first needs --regroup");
	if (!opt.hold != !opt.release)
		errx(EXIT_USAGE, "--hold and --release go together");
	opt.server.sin_port = htons(CONTROL_PORT);
	opt.one_host = !strcmp(argv[0], "pair");
	if (opt.one_host && (opt.late != CLIENT || opt.stock != NEITHER))
		errx(EXIT_USAGE, "--late and --stock are for two hosts");
	return opt.one_host ? CLIENT : parse_side(argv[0]);
}

int main(int argc, char **argv)
{
	enum side own = parse_arguments(argc, argv);

	setlinebuf(stdout);
	hosts_meet(own);
	if (own == CLIENT)
		sweep();
	else if (!serve_client())
		errx(1, "the client has failed, and says why");
	return 0;
}
