// SPDX-License-Identifier: GPL-2.0
/* The differences that remain. Each is a row of the table in sockets.rst. */

#include <linux/filter.h>

#include "parity.h"

static void protocol_is_named(void)
{
	SEE(get_option(new_ends().server, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP);
}

static void data_has_no_timestamps(void)
{
	char byte, control[64];
	struct iovec part = { &byte, 1 };
	struct msghdr msg = { NULL, 0, &part, 1, control, sizeof(control), 0 };
	struct ends e = new_ends();

	NEED(set_option(e.server, SOL_SOCKET, SO_TIMESTAMP, 1));
	settle();
	NEED(say(e.client, "x"));
	NEED(recvmsg(e.server, &msg, 0));
	SEE(msg.msg_controllen);
}

static void buffers_are_fixed(void)
{
	struct ends e = new_ends();

	NEED(set_option(e.client, SOL_SOCKET, SO_SNDBUFFORCE, PLENTY));
	SEE(send(e.client, stream, PLENTY / 2, MSG_DONTWAIT) == PLENTY / 2);
}

static void one_urgent_byte_at_a_time(void)
{
	struct ends e = new_ends();

	NEED(send(e.client, "a1", 2, MSG_OOB));
	settle();
	NEED(send(e.client, "b2", 2, MSG_OOB));
	SEE_DATA(e.server);
	SEE_DATA(e.server);
}

static void urgent_byte_keeps_its_place(void)
{
	struct ends e = new_ends();

	NEED(send(e.client, "a!", 2, MSG_OOB));
	NEED(say(e.client, "b"));
	settle();
	NEED(set_option(e.server, SOL_SOCKET, SO_OOBINLINE, 1));
	SEE_DATA(e.server);
	SEE_DATA(e.server);
}

static void one_connection_for_a_socket(void)
{
	struct ends e = new_ends();

	NEED(disconnect(e.client));
	SEE(connect_to(e.client, local_port(e.listener)));
}

static void filter_sees_no_data(void)
{
	struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
	struct sock_fprog filter = { 1, &drop };
	struct ends e = new_ends();

	settle();
	NEED(setsockopt(e.server, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)));
	NEED(say(e.client, "heard"));
	SEE_DATA(e.server);
}

static void no_repair_mode(void)
{
	SEE(set_option(new_ends().client, IPPROTO_TCP, TCP_REPAIR, TCP_REPAIR_ON));
}

#define FORCED(function, ...) { .name = #function, .run = function, .forced = __VA_ARGS__ }

const struct parity_case forced_cases[] = {
	FORCED(protocol_is_named, "0"),
	FORCED(data_has_no_timestamps, "0"),
	FORCED(buffers_are_fixed, "0", .is_spared = send_buffer_grows),
	FORCED(one_urgent_byte_at_a_time, "a b"),
	FORCED(urgent_byte_keeps_its_place, "a b"),
	FORCED(one_connection_for_a_socket, "EISCONN"),
	FORCED(filter_sees_no_data, "heard"),
	FORCED(no_repair_mode, "EOPNOTSUPP"),
	{}
};
