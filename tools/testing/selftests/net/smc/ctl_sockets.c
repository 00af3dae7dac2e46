// SPDX-License-Identifier: GPL-2.0
/* What carries the sockets of other programs. */

#include <err.h>
#include <stdio.h>

#include "ctl.h"
#include "diag.h"
#include "parse.h"

struct tally {
	unsigned int port;
	unsigned int smcr;
	unsigned int others;
};

static void print_socket(const struct diag_socket *sock, void *stream)
{
	if (sock->transport == TRANSPORT_NONE)
		return;

	fprintf(stream, "inode=%llu port=%u peer_port=%u state=%u mode=%s", sock->inode,
		sock->local_port, sock->peer_port, sock->state, transport_name(sock->transport));
	if (sock->transport == TRANSPORT_SMCR)
		fprintf(stream, " device=%s link=%u", sock->device, sock->link_id);
	if (sock->transport == TRANSPORT_TCP)
		fprintf(stream, " reason=0x%08x peer_reason=0x%08x",
			sock->reason, sock->peer_reason);
	fputc('\n', stream);
}

void ctl_sockets(char **args)
{
	diag_for_each(print_socket, stdout);
}

static void count_socket(const struct diag_socket *sock, void *arg)
{
	struct tally *tally = arg;

	if (sock->local_port != tally->port && sock->peer_port != tally->port)
		return;

	if (sock->transport == TRANSPORT_SMCR) {
		tally->smcr++;
	} else if (sock->transport != TRANSPORT_NONE) {
		tally->others++;
		print_socket(sock, stderr);
	}
}

void ctl_check(char **args)
{
	struct tally tally = { .port = parse_number("PORT", args[0], 1, UINT16_MAX) };
	unsigned int wanted = args[1] ? parse_number("N", args[1], 1, UINT32_MAX) : 1;

	diag_for_each(count_socket, &tally);
	printf("smcr=%u others=%u\n", tally.smcr, tally.others);
	if (tally.others)
		errx(1, "port %u has sockets that are not SMC-R", tally.port);
	if (tally.smcr < wanted)
		errx(1, "port %u has %u SMC-R sockets, not %u", tally.port, tally.smcr, wanted);
}
