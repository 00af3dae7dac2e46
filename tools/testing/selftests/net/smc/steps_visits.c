// SPDX-License-Identifier: GPL-2.0
/* The steps that make connections of a chosen length and rate, and print what carried each. */

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "diag.h"
#include "parse.h"
#include "steps.h"

#define MAX_POOL	1000
#define MESSAGE_SIZE	64
#define CARRIERS_SIZE	32

struct batch {
	int fds[NEITHER][MAX_POOL];	/* by side */
	unsigned int count;
};

/* The run of connections that were carried alike */
static char run_carriers[CARRIERS_SIZE];
static unsigned int run_length;
static unsigned int slowest_ms;

static void end_run(void)
{
	if (run_length)
		printf(" %ux%s", run_length, run_carriers);
	run_length = 0;
}

static int name_carrier(char *text, const struct diag_socket *sock)
{
	if (sock->transport == TRANSPORT_TCP)
		return sprintf(text, "%08x", sock->peer_reason ?: sock->reason);
	return sprintf(text, "%s", transport_name(sock->transport));
}

static void note_carriers(const struct diag_socket *client, const struct diag_socket *server)
{
	char both[CARRIERS_SIZE];
	int length = name_carrier(both, client);

	both[length] = '/';
	name_carrier(both + length + 1, server);
	if (strcmp(both, run_carriers))
		end_run();
	memcpy(run_carriers, both, sizeof(both));
	run_length++;
}

static void pass(struct end *from)
{
	expect("a send", send_up_to(from, MESSAGE_SIZE, PATIENCE_MS), "ok");
	expect("a receive", receive_up_to(from->peer, MESSAGE_SIZE), "ok");
}

static void open_batch(struct batch *batch, unsigned int count, unsigned int echoes)
{
	static struct diag_socket found[NEITHER][MAX_POOL];
	uint64_t began = now_ns();

	if (!listening)
		start_listening(MAX_POOL);
	for (unsigned int n = 0; n < conns; n++)
		close(clients[n].fd);
	make_ends(count);
	storm();
	slowest_ms = MAX(slowest_ms, (now_ns() - began) / 1000000);

	for (unsigned int n = 0; n < count; n++) {
		batch->fds[CLIENT][n] = clients[n].fd;
		batch->fds[SERVER][n] = servers[n].fd;
	}
	for (int side = SERVER; side >= CLIENT; side--) {
		enter_namespace(side);
		diag_find(batch->fds[side], found[side], count);
	}
	for (unsigned int n = 0; n < count; n++) {
		note_carriers(&found[CLIENT][n], &found[SERVER][n]);
		for (unsigned int i = 0; i < echoes; i++) {
			pass(&clients[n]);
			pass(&servers[n]);
		}
	}
	/* The sockets are the batch's now. */
	batch->count = conns;
	conns = 0;
}

static void close_batch(const struct batch *batch)
{
	for (unsigned int n = 0; n < batch->count; n++) {
		close(batch->fds[CLIENT][n]);
		close(batch->fds[SERVER][n]);
	}
}

static void end_line(void)
{
	end_run();
	printf(" ms=%u\n", slowest_ms);
	slowest_ms = 0;
}

void make_visits(const char *argument)
{
	unsigned int count, echoes, pause_ms;
	static struct batch passing;

	if (sscanf(argument, "%u,%u,%u", &count, &echoes, &pause_ms) != 3)
		errx(EXIT_USAGE, "'%s' is not CONNECTIONS,ECHOES,MILLISECONDS", argument);
	printf("visit:%s", argument);
	while (count--) {
		open_batch(&passing, 1, echoes);
		close_batch(&passing);
		usleep(pause_ms * 1000);
	}
	end_line();
}

void renew_pool(const char *argument)
{
	unsigned int count = parse_number("the size of a pool", argument, 1, MAX_POOL);
	static struct batch kept;

	close_batch(&kept);
	printf("pool:%s", argument);
	open_batch(&kept, count, 1);
	end_line();
}
