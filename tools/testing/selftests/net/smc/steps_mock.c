// SPDX-License-Identifier: GPL-2.0
/*
 * Peers that have SMC's TCP option, but not SMC. No socket of the kernel's will
 * do that, so these speak just enough TCP by hand, over a path that loses nothing.
 */

#include <linux/filter.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "parse.h"
#include "steps.h"

#define EYECATCHER	"\xe2\xd4\xc3\xd9"
#define SMC_OPTION	"\xfe\x06" EYECATCHER
#define PADDED_OPTION	"\x01\x01" SMC_OPTION
#define LENGTH(text)	(sizeof(text) - 1)
#define MAX_DATA	1500
#define TRICKLE_MS	500
#define ANSWER_MS	3000
/* In a CLC message */
#define TYPE_AT		4
#define GID_ADDRESS_AT	28

enum { PROPOSAL = 1, ACCEPT, CONFIRM };

struct segment {
	struct sockaddr_in from, to;
	uint32_t seq, ack;
	uint8_t flags;
	bool offers_smc;
	const void *data;
	size_t length;
};

static int raw;

static void open_raw(void)
{
	raw = socket(AF_INET, SOCK_RAW, IPPROTO_TCP);
	if (raw < 0)
		err(1, "cannot open a raw socket");
}

/* Keeps the kernel from answering for this address. Fills in a port of 0. */
static int reserve(struct sockaddr_in *at)
{
	struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
	struct sock_fprog filter = { 1, &drop };
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t len = sizeof(*at);

	if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) ||
	    bind(fd, (struct sockaddr *)at, len) || listen(fd, 1) ||
	    getsockname(fd, (struct sockaddr *)at, &len))
		err(1, "cannot take a port");
	return fd;
}

static uint16_t checksum(const uint8_t *bytes, size_t length)
{
	uint32_t sum = 0;

	for (size_t i = 0; i < length; i++)
		sum += i % 2 ? bytes[i] : bytes[i] << 8;
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return htons(~sum);
}

static void emit(const struct segment *segment)
{
	size_t options = segment->offers_smc ? LENGTH(PADDED_OPTION) : 0;
	size_t size = sizeof(struct tcphdr) + options + segment->length;
	struct {
		struct in_addr from, to;
		uint16_t protocol, size;
		struct tcphdr tcp;
		uint8_t rest[LENGTH(PADDED_OPTION) + MAX_DATA];
	} summed = {
		segment->from.sin_addr, segment->to.sin_addr, htons(IPPROTO_TCP), htons(size),
		.tcp = {
			.th_sport = segment->from.sin_port,
			.th_dport = segment->to.sin_port,
			.th_seq = htonl(segment->seq),
			.th_ack = htonl(segment->ack),
			.th_off = (sizeof(struct tcphdr) + options) / 4,
			.th_flags = segment->flags,
			.th_win = htons(MAX_DATA),
		},
	};

	memcpy(summed.rest, PADDED_OPTION, options);
	memcpy(summed.rest + options, segment->data ?: "", segment->length);
	summed.tcp.th_sum = checksum((uint8_t *)&summed, offsetof(typeof(summed), tcp) + size);
	if (sendto(raw, &summed.tcp, size, 0, (const struct sockaddr *)&segment->to,
		   sizeof(segment->to)) < 0)
		err(1, "cannot send a segment");
}

/* Waits for a segment to @port, and returns it with the bare ACK that answers it. */
static struct segment await(in_port_t port, int milliseconds, struct segment *answer)
{
	static uint32_t packet[MAX_DATA / 4];
	struct pollfd readable = { .fd = raw, .events = POLLIN };
	const struct iphdr *ip = (void *)packet;
	const struct tcphdr *tcp;
	struct segment got;
	ssize_t size;

	do {
		if (poll(&readable, 1, milliseconds) != 1)
			errx(1, "a mock got no answer");
		size = recv(raw, packet, sizeof(packet), 0);
		if (size < 0)
			err(1, "cannot receive a segment");
		tcp = (void *)(packet + ip->ihl);
	} while (tcp->th_dport != port);

	got = (struct segment){
		.flags = tcp->th_flags,
		.offers_smc = memmem(tcp + 1, 4 * tcp->th_off - sizeof(*tcp), SMC_OPTION,
				     LENGTH(SMC_OPTION)),
		.data = packet + ip->ihl + tcp->th_off,
		.length = size - 4 * (ip->ihl + tcp->th_off),
	};
	*answer = (struct segment){
		.from = { AF_INET, tcp->th_dport, { ip->daddr }, {} },
		.to = { AF_INET, tcp->th_sport, { ip->saddr }, {} },
		.seq = ntohl(tcp->th_ack),
		.ack = ntohl(tcp->th_seq) + got.length + tcp->syn + tcp->fin,
		.flags = TH_ACK,
	};
	return got;
}

static void serve_segment(const char *manner)
{
	static const char complaint[] = "500 command not understood\r\n";
	struct segment answer, got = await(address.in.sin_port, -1, &answer);

	if (got.flags & TH_SYN) {
		answer.flags |= TH_SYN;
		answer.offers_smc = got.offers_smc;
	} else if (got.flags & TH_FIN) {
		answer.flags |= TH_FIN;
	} else if (!got.length) {
		return;
	} else if (!memmem(got.data, got.length, EYECATCHER, LENGTH(EYECATCHER))) {
		answer.data = got.data;
		answer.length = got.length;
	} else if (!strcmp(manner, "text")) {
		answer.data = complaint;
		answer.length = LENGTH(complaint);
	} else if (!strcmp(manner, "close")) {
		answer.flags |= TH_FIN;
	}
	emit(&answer);
}

static void replace_listener(void)
{
	enter_namespace(SERVER);
	close(listener.fd);
	listener.fd = reserve(&address.in);
	open_raw();
	enter_namespace(CLIENT);
}

/* It echoes all but a CLC message, which it meets in that manner. */
void mock_server(const char *manner)
{
	if (strcmp(manner, "text") && strcmp(manner, "close") && strcmp(manner, "silent"))
		errx(EXIT_USAGE, "'%s' is not text, close or silent", manner);
	replace_listener();
	if (!fork_helper())
		for (;;)
			serve_segment(manner);
	close(raw);
	for (unsigned int n = 0; n < conns; n++)
		clients[n].peer = &clients[n];
}

/* SMC-Rv2, first contact. */
static uint8_t accept_message[144] = {
	0xe2, 0xd4, 0xc3, 0xd9,	/* "SMCR" in EBCDIC */
	ACCEPT, 0, sizeof(accept_message), 0x28,
	[8] = 1,		/* the peer's ID */
	[26] = 0xff, 0xff,	/* a GID for an IPv4 address */
	[32] = 2,		/* MAC address */
	[40] = 99,		/* queue pair */
	[43] = 1,		/* key */
	[45] = 1,		/* element of the RMB */
	[49] = 1,		/* token */
	[50] = 0x23,		/* 64 KiB, and an MTU of 1024 */
	[104] = 0x80, 0x20,	/* no gateway; Linux, release 0 */
	[140] = 0xe2, 0xd4, 0xc3, 0xd9,
};

/* Returns what the client has made of the accept, or NULL if that is still to come. */
static const char *forge_segment(void)
{
	struct segment answer, got = await(address.in.sin_port, PATIENCE_MS, &answer);
	uint8_t type = got.length > TYPE_AT ? ((const uint8_t *)got.data)[TYPE_AT] : 0;

	if (got.flags & TH_SYN) {
		answer.flags |= TH_SYN;
		answer.offers_smc = true;
	} else if (type == PROPOSAL) {
		answer.data = accept_message;
		answer.length = sizeof(accept_message);
	} else if (type) {
		answer.flags |= TH_RST;
		emit(&answer);
		return type == CONFIRM ? "confirmed" : "declined";
	} else {
		return got.flags & (TH_FIN | TH_RST) ? "refused" : NULL;
	}
	emit(&answer);
	return NULL;
}

/* A client connects, and gets an accept with the changes OFFSET,BYTE,... */
const char *do_forge(struct end *end, const char *changes)
{
	char *rest = *changes ? strdupa(changes) : NULL;
	const char *result = NULL;

	memcpy(accept_message + GID_ADDRESS_AT, &address.in.sin_addr, sizeof(struct in_addr));
	while (rest) {
		size_t at = parse_number("OFFSET", strsep(&rest, ","), 0,
					 sizeof(accept_message) - 1);

		accept_message[at] = parse_number("BYTE", strsep(&rest, ",") ?: "", 0, UINT8_MAX);
	}
	replace_listener();
	if (!fork_helper()) {
		end->fd = new_socket();
		_exit(dial(end));
	}
	while (!result)
		result = forge_segment();
	return result;
}

/* Returns the segment that comes next. */
static struct segment connect_by_hand(void)
{
	struct segment next = { .to = address.in, .flags = TH_SYN, .offers_smc = true };
	socklen_t len = sizeof(next.from);

	getsockname(raw, (struct sockaddr *)&next.from, &len);
	next.from.sin_port = 0;
	reserve(&next.from);
	emit(&next);
	if (!await(next.from.sin_port, ANSWER_MS, &next).offers_smc)
		errx(1, "the server offers no SMC to a mock client");
	emit(&next);
	/* The listener's worker must keep up, or TCP drops a SYN. */
	poll(NULL, 0, 1);
	return next;
}

/* They connect with an offer, and then send nothing, or a proposal byte by byte. */
static void mock_clients(bool trickling, const char *argument)
{
	unsigned int count = parse_number("the number of mocks", argument, 1, MAX_MOCKS);
	/* Of version 1, and 256 bytes long. */
	static const char proposal[256] = EYECATCHER "\x01\x01\x00\x10";
	static struct segment next[MAX_MOCKS];

	open_raw();
	if (connect(raw, &address.any, sizeof(address.in)))
		err(1, "cannot reach the server");
	for (unsigned int n = 0; n < count; n++)
		next[n] = connect_by_hand();
	if (!trickling || fork_helper())
		return;

	for (size_t at = 0; at < sizeof(proposal); at++, poll(NULL, 0, TRICKLE_MS)) {
		for (unsigned int n = 0; n < count; n++) {
			next[n].data = proposal + at;
			next[n].length = 1;
			emit(&next[n]);
			next[n].seq++;
		}
	}
	_exit(0);
}

void silent_clients(const char *count)
{
	mock_clients(false, count);
}

void trickling_clients(const char *count)
{
	mock_clients(true, count);
}
