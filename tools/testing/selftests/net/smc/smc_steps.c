// SPDX-License-Identifier: GPL-2.0
/*
 * Takes the ends of some connections through the steps on its command line, and
 * checks what each step gives. README lists the steps.
 */

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "diag.h"
#include "parse.h"
#include "steps.h"

#define NO_MEMORY	0x01010000
#define ANY_REASON	0
#define MAX_ADDRESSES	64
/* For each step that comes from a FIFO */
#define STEP_SECONDS	30

struct end listener = { .fd = -1 }, clients[MAX_CONNS], servers[MAX_CONNS];
unsigned int conns;
enum side only = NEITHER;
enum carrier carrier;
union address address;
bool listening;

static uint32_t fallback_reason = NO_MEMORY;
static unsigned int addresses = 1;
static double last_step_seconds;

static socklen_t address_size(void)
{
	return address.any.sa_family == AF_INET ? sizeof(address.in) : sizeof(address.in6);
}

int new_socket(void)
{
	int family = address.any.sa_family;
	int fd = socket(carrier == ONLY_TCP ? family : AF_SMC, SOCK_STREAM | SOCK_CLOEXEC,
			carrier != ONLY_TCP && family == AF_INET6);

	if (fd < 0)
		err(1, "socket");
	return fd;
}

/* Fills in a port of 0. */
static void make_listener(union address *at)
{
	socklen_t len = address_size();

	if (only == NEITHER)
		enter_namespace(SERVER);
	listener.fd = new_socket();
	if ((at->in.sin_port &&
	     setsockopt(listener.fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int))) ||
	    bind(listener.fd, &at->any, len) || getsockname(listener.fd, &at->any, &len))
		err(1, "cannot bind to port %u", ntohs(at->in.sin_port));
	if (only == NEITHER)
		enter_namespace(CLIENT);
}

void make_ends(unsigned int count)
{
	unsigned int port = ntohs(address.in.sin_port);

	conns = count;
	for (unsigned int n = 0; n < conns; n++) {
		int fd = only == SERVER ? -1 : new_socket();

		clients[n] = (struct end){ fd, n, pattern_origin(port, n, 0), .peer = &servers[n] };
		servers[n] = (struct end){ -1, n, pattern_origin(port, n, 1), .peer = &clients[n] };
	}
}

void start_listening(int backlog)
{
	if (listen(listener.fd, backlog))
		err(1, "listen");
	listening = true;
}

int dial(struct end *client)
{
	static unsigned int dialed;
	union address to = address;

	/* Only now, so that earlier steps can set the listener's options. */
	if (only == NEITHER && !listening)
		start_listening(conns);
	if (addresses > 1)
		to.in.sin_addr.s_addr = htonl(ntohl(to.in.sin_addr.s_addr) + dialed++ % addresses);
	return connect(client->fd, &to.any, address_size());
}

int start_connect(struct end *client)
{
	fcntl(client->fd, F_SETFL, O_NONBLOCK);
	return dial(client) && errno == EINPROGRESS ? 0 : -1;
}

static void spread(const char *count)
{
	union address any = { .in = { .sin_family = AF_INET, .sin_port = address.in.sin_port } };

	addresses = parse_number("the number of addresses", count, 1, MAX_ADDRESSES);
	close(listener.fd);
	make_listener(&any);
}

struct census {
	unsigned int smcr, fell_back;
	unsigned int rmb_kib, peer_rmb_kib;
};

static void count_socket(const struct diag_socket *sock, void *arg)
{
	struct census *census = arg;

	if ((only == SERVER ? sock->local_port : sock->peer_port) != ntohs(address.in.sin_port))
		return;
	census->smcr += sock->transport == wired_transport();
	census->rmb_kib += sock->rmb_size / 1024;
	census->peer_rmb_kib += sock->peer_rmb_size / 1024;
	census->fell_back += sock->transport == TRANSPORT_TCP &&
			     (fallback_reason == ANY_REASON || sock->reason == fallback_reason ||
			      sock->peer_reason == fallback_reason);
	if (carrier == FALLBACK && sock->transport == TRANSPORT_TCP)
		printf("reason=0x%08x peer_reason=0x%08x\n", sock->reason, sock->peer_reason);
}

static void prove_carrier(const char *unused)
{
	struct census census = {};

	if (carrier == ONLY_TCP || carrier == ANY)
		return;
	diag_for_each(count_socket, &census);
	if (carrier == SMCR_OR_NO_MEMORY)
		printf("smcr=%u no_memory=%u\n", census.smcr, census.fell_back);
	if ((carrier == FALLBACK ? 0 : census.smcr) +
	    (carrier == ONLY_SMCR ? 0 : census.fell_back) != conns)
		errx(1, "of %u connections, %u are %s and %u fell back for reason 0x%08x", conns,
		     census.smcr, transport_name(wired_transport()), census.fell_back,
		     fallback_reason);
}

static void expect_smcr(const char *bound)
{
	struct census census = {};

	diag_for_each(count_socket, &census);
	printf("smcr=%u of %u\n", census.smcr, conns);
	if (census.smcr <= parse_number("the number of connections", bound, 0, conns))
		errx(1, "too few connections are SMC-R");
}

static const char *carrier_name(void)
{
	return carrier == ONLY_TCP ? "TCP" : "SMC";
}

void expect(const char *step, const char *result, const char *wanted)
{
	if (strcmp(result, wanted))
		errx(1, "on %s, '%s' gave %s", carrier_name(), step, result);
}

static void expect_rmbs(const char *wanted)
{
	struct census census = {};
	char sizes[24];

	diag_for_each(count_socket, &census);
	snprintf(sizes, sizeof(sizes), "%u,%u", census.rmb_kib, census.peer_rmb_kib);
	expect("rmbs", sizes, wanted);
}

static void open_all(const char *unused)
{
	for (unsigned int n = 0; n < conns; n++) {
		expect("open", take_verb("connect", &clients[n], ""), "ok");
		expect("open", take_verb("accept", &servers[n], ""), "ok");
	}
	prove_carrier(NULL);
}

static void timed_storm(const char *unused)
{
	uint64_t began = now_ns();

	storm();
	printf("the storm took %.2f s\n", (now_ns() - began) / 1e9);
}

static void sleep_for(const char *seconds)
{
	poll(NULL, 0, parse_seconds("a pause", seconds) * 1000);
}

static void run_command(const char *command)
{
	if (system(command))
		errx(1, "this has failed: %s", command);
}

static void stop(const char *unused)
{
	raise(SIGSTOP);
}

static void say(const char *word)
{
	puts(word);
}

static void take_step(const char *step);

static void on_alarm(int signal)
{
	static const char text[] = "smc_steps: nothing moved\n";

	(void)!write(STDERR_FILENO, text, sizeof(text) - 1);
	_exit(1);
}

static void take_steps_from(const char *path)
{
	/* For writing too, so that it does not end with each writer. */
	FILE *fifo = fopen(path, "r+");
	char step[64];

	while (fifo && fscanf(fifo, "%63s", step) == 1) {
		if (!strcmp(step, "quit"))
			return;
		alarm(STEP_SECONDS);
		take_step(step);
		alarm(0);
	}
	err(1, "cannot read %s", path);
}

/* A name that ends in a sign has its argument right behind that. */
static const struct {
	const char *name;
	void (*run)(const char *argument);
} steps[] = {
	{ "open", open_all }, { "storm", timed_storm }, { "prove", prove_carrier },
	{ "smcr>", expect_smcr }, { "rmbs=", expect_rmbs }, { "spread:", spread },
	{ "visit:", make_visits }, { "pool:", renew_pool }, { "serve", serve_echoes },
	{ "hold", hold }, { "mock_server:", mock_server }, { "silent:", silent_clients },
	{ "trickling:", trickling_clients }, { "disturb:", disturb }, { "calm", stop_disturbing },
	{ "pause:", sleep_for }, { "run:", run_command }, { "stop", stop }, { "say:", say },
	{ "from:", take_steps_from },
};

/* [END.]VERB[:ARGUMENT][=RESULT] */
static void socket_step(const char *step)
{
	bool names_end = step[0] && strchr("csl", step[0]) && step[1] == '.';
	char letter = names_end ? step[0] : only == CLIENT ? 'c' : 's';
	struct end *ends = letter == 'c' ? clients : letter == 's' ? servers : &listener;
	char *wanted = strdupa(step + 2 * names_end), *argument = strsep(&wanted, "=");
	const char *verb = strsep(&argument, ":");

	if (only == NEITHER && !names_end)
		errx(EXIT_USAGE, "no step is called '%s'", step);
	if (only != NEITHER && (only == CLIENT) != (ends == clients))
		return;
	for (unsigned int n = 0; n < (ends == &listener ? 1 : conns); n++)
		expect(step, take_verb(verb, &ends[n], argument ?: ""), wanted ?: "ok");
	if (!strcmp(verb, "connect"))
		prove_carrier(NULL);
}

static void take_step(const char *step)
{
	size_t i, length = strcspn(step, ":>=");
	uint64_t began = now_ns();

	if (!strncmp(step, "took<", 5) || !strncmp(step, "took>", 5)) {
		if ((last_step_seconds < parse_seconds(step, step + 5)) != (step[4] == '<'))
			errx(1, "on %s, '%s' but %.6f s", carrier_name(), step, last_step_seconds);
		return;
	}
	for (i = 0; i < COUNT(steps) && strncmp(step, steps[i].name, length + 1); i++)
		;
	if (i < COUNT(steps))
		steps[i].run(step + strlen(steps[i].name));
	else
		socket_step(step);
	last_step_seconds = (now_ns() - began) / 1e9;
}

/* [END@]ADDR:PORT, or an IPv4 address alone */
static void parse_place(const char *text)
{
	char *place = strdupa(text), *port = strrchr(place, ':');

	if (!strncmp(place, "c@", 2) || !strncmp(place, "s@", 2)) {
		only = place[0] == 'c' ? CLIENT : SERVER;
		place += 2;
		if (asprintf(&program_invocation_short_name, "smc_steps %s", text) < 0)
			err(1, "asprintf");
	}
	if (port)
		*port++ = '\0';
	if (port || only != NEITHER)
		address.in.sin_port = htons(parse_number("PORT", port ?: "", 1, UINT16_MAX));
	if (inet_pton(AF_INET, place, &address.in.sin_addr) == 1)
		address.any.sa_family = AF_INET;
	else if (inet_pton(AF_INET6, place, &address.in6.sin6_addr) == 1)
		address.any.sa_family = AF_INET6;
	else
		errx(EXIT_USAGE, "'%s' is no IP address", place);
}

static void parse_carrier(const char *name)
{
	if (!strcmp(name, "smcr")) {
		carrier = ONLY_SMCR;
	} else if (!strcmp(name, "either")) {
		carrier = SMCR_OR_NO_MEMORY;
	} else if (!strcmp(name, "any")) {
		carrier = ANY;
	} else if (!strcmp(name, "fallback")) {
		carrier = FALLBACK;
		fallback_reason = ANY_REASON;
	} else if (!strncmp(name, "0x", 2)) {
		carrier = FALLBACK;
		fallback_reason = parse_number("the reason", name, 1, UINT32_MAX);
	} else if (strcmp(name, "tcp")) {
		errx(EXIT_USAGE, "'%s' is not tcp, smcr, either, fallback, any or a reason", name);
	}
}

int main(int argc, char **argv)
{
	if (argc < 5)
		errx(EXIT_USAGE, "usage: smc_steps CARRIER ADDR CONNECTIONS STEP...");
	parse_carrier(argv[1]);
	parse_place(argv[2]);
	conns = parse_number("CONNECTIONS", argv[3], 1, MAX_CONNS);

	pattern_init(PATTERN_PERIOD, CHUNK);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGALRM, on_alarm);
	setlinebuf(stdout);

	allow_sockets(2 * conns + MAX_MOCKS);
	if (only != CLIENT)
		make_listener(&address);
	make_ends(conns);
	for (int i = 4; i < argc; i++)
		take_step(argv[i]);
	return 0;
}
