// SPDX-License-Identifier: GPL-2.0
/* The command line of smc_traffic. */

#include <arpa/inet.h>
#include <string.h>

#include "parse.h"
#include "traffic.h"

#define DEFAULT_PORT 7609
#define MAX_MESSAGE (1ULL << 40)

/* The modes that take an option. */
#define SHAPE	(1 << MODE_SHAPE)
#define TEXTS	(1 << MODE_TEXTS)
#define STREAMS	(SHAPE - 1)
#define ALL	(STREAMS | SHAPE | TEXTS)

struct options opt = {
	.mode_name = "echo",
	.conns = 1,
	.sizes = { 64 },
	.nr_sizes = 1,
	.parts = 1,
	.depth = 1,
	.corrupt_at = NO_CORRUPTION,
	.stall = 30,
	.timeout = 600,
};

static const char * const role_names[] = {
	[ROLE_PAIR] = "pair", [ROLE_SERVER] = "server", [ROLE_CLIENT] = "client",
};

static const char * const mode_names[] = {
	[MODE_ECHO] = "echo", [MODE_UPLOAD] = "upload", [MODE_DOWNLOAD] = "download",
	[MODE_DUPLEX] = "duplex", [MODE_HALFCLOSE] = "halfclose", [MODE_URGENT] = "urgent",
	[MODE_SHAPE] = "shape", [MODE_TEXTS] = "texts",
};

static void parse_sizes(char *list)
{
	for (opt.nr_sizes = 0; list; opt.nr_sizes++) {
		if (opt.nr_sizes == MAX_SIZES)
			errx(EXIT_USAGE, "--size takes at most %d sizes", MAX_SIZES);
		opt.sizes[opt.nr_sizes] = parse_number("--size", strsep(&list, ","), 1,
						       MAX_MESSAGE);
	}
}

static unsigned int port;

static struct setting settings[] = {
	{ "mode", .text = &opt.mode_name, .tags = ALL },
	{ "conns", .number = &opt.conns, 1, MAX_CONNS, .tags = ALL },
	{ "port", .number = &port, 1, UINT16_MAX, .tags = ALL },
	{ "tcp", .flag = &opt.tcp, .tags = ALL },
	{ "ipproto", .flag = &opt.ipproto, .tags = ALL },
	{ "busy-poll", .number = &opt.busy_poll, 1, INT32_MAX, .tags = ALL },
	{ "seconds", .seconds = &opt.seconds, .tags = ALL },
	{ "warmup", .seconds = &opt.warmup, .tags = ALL },
	{ "until", .text = &opt.until_file, .tags = STREAMS | TEXTS },
	{ "size", .parse = parse_sizes, .tags = STREAMS | SHAPE },
	{ "sendfile", .flag = &opt.sendfile, .tags = STREAMS | SHAPE },
	{ "count", .number = &opt.count, 1, UINT32_MAX, .tags = STREAMS },
	{ "pause", .seconds = &opt.pause, .tags = 1 << MODE_ECHO },
	{ "ready", .text = &opt.ready_file, .tags = STREAMS },
	{ "epoll", .flag = &opt.epoll, .tags = STREAMS & ~(1 << MODE_URGENT) },
	{ "fallback", .number = &opt.fallback, 1, UINT32_MAX, .tags = STREAMS },
	{ "peer-dies", .flag = &opt.peer_dies, .tags = STREAMS },
	{ "idle-client", .flag = &opt.idle_client, .tags = STREAMS },
	{ "corrupt", .number = &opt.corrupt_at, 0, NO_CORRUPTION - 1, .tags = STREAMS },
	{ "fail-nth", .number = &opt.fail_nth, 1, INT32_MAX, .tags = STREAMS },
	{ "stall", .seconds = &opt.stall, .tags = STREAMS },
	{ "timeout", .seconds = &opt.timeout, .tags = STREAMS },
	{ "parts", .number = &opt.parts, 1, 64, .tags = SHAPE },
	{ "reply", .number = &opt.reply, 1, PATTERN_MAX_CHUNK, .tags = SHAPE },
	{ "depth", .number = &opt.depth, 1, 64, .tags = SHAPE },
	{ "nagle", .flag = &opt.nagle, .tags = SHAPE },
	{ "elsewhere", .flag = &opt.elsewhere, .tags = SHAPE },
	{ "per-conn", .number = &opt.per_conn, 1, UINT32_MAX, .tags = SHAPE | TEXTS },
	{ "request-file", .text = &opt.request_file, .tags = TEXTS },
	{ "reply-file", .text = &opt.reply_file, .tags = TEXTS },
	{ "faulty", .flag = &opt.faulty, .tags = TEXTS },
};

static void check_streams(void)
{
	if (opt.seconds && (opt.count || opt.until_file))
		errx(EXIT_USAGE, "--seconds excludes --count and --until");
	if (opt.warmup && !opt.seconds)
		errx(EXIT_USAGE, "--warmup needs --seconds");
	if (opt.peer_dies && opt.role == ROLE_PAIR)
		errx(EXIT_USAGE, "--peer-dies is for one end, not for a pair");
	for (unsigned int i = 0; opt.mode == MODE_URGENT && i < opt.nr_sizes; i++)
		if (opt.sizes[i] > MAX_URGENT_SIZE)
			errx(EXIT_USAGE, "--mode urgent takes sizes up to %d", MAX_URGENT_SIZE);
}

static void check_shape(void)
{
	if (opt.role != ROLE_PAIR || opt.conns > MAX_SHAPE_CONNS)
		errx(EXIT_USAGE, "--mode shape is for a pair, with up to %d connections",
		     MAX_SHAPE_CONNS);
	if (opt.nr_sizes > 1 || opt.sizes[0] > PATTERN_MAX_CHUNK)
		errx(EXIT_USAGE, "--mode shape takes one size, up to %d", PATTERN_MAX_CHUNK);
	if (opt.per_conn && (!opt.reply || opt.depth > 1 || opt.elsewhere))
		errx(EXIT_USAGE, "--per-conn needs --reply, and neither --depth nor --elsewhere");
}

void options_parse(int argc, char **argv)
{
	argv = parse_settings(argc, argv, settings, COUNT(settings), 2, "pair|server|client ADDR");
	opt.role = parse_name("role", argv[0], role_names, COUNT(role_names));
	opt.mode = parse_name("mode", opt.mode_name, mode_names, COUNT(mode_names));
	if (inet_pton(AF_INET, argv[1], &opt.addr.sin_addr) != 1)
		errx(EXIT_USAGE, "'%s' is not an IPv4 address", argv[1]);
	opt.addr.sin_family = AF_INET;
	/* A shape takes a new port, so that what the kernel knows of the last does not count. */
	opt.addr.sin_port = htons(port || opt.mode == MODE_SHAPE ? port : DEFAULT_PORT);

	for (size_t i = 0; i < COUNT(settings); i++)
		if (settings[i].given && !(settings[i].tags & 1 << opt.mode))
			errx(EXIT_USAGE, "--mode %s excludes --%s", opt.mode_name,
			     settings[i].name);
	if (opt.mode == MODE_TEXTS && (!opt.request_file || !opt.reply_file || opt.per_conn > 1))
		errx(EXIT_USAGE, "--mode texts needs both files, and takes only --per-conn 1");
	if (opt.mode == MODE_SHAPE)
		check_shape();
	if (opt.mode < MODE_SHAPE)
		check_streams();
	else if (!opt.seconds)
		opt.seconds = 1;

	if (!opt.count)
		opt.count = 1;
	/* A thread that blocks in send() could not receive. */
	if (opt.mode == MODE_DUPLEX)
		opt.epoll = true;
}
