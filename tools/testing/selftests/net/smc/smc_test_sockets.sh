#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The socket interface, as programs use it.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

# The server's first LLC message overtakes a client that is still in connect().
case_preempted_client()
{
	rewire 1
	traffic --idle-client
}

case_sendfile()
{
	wire_shared
	traffic --sendfile --size "$EDGE_SIZES,$(scaled "$MIB")"
}

case_epoll()
{
	wire_shared
	traffic --epoll --conns 8 --size 1,64,4097 --count "$(scaled 16)"
	# More than the buffers hold, so that the senders meet EAGAIN.
	traffic --epoll --conns 2 --mode upload --size $((512 * KIB))
}

case_half_close()
{
	wire_shared
	traffic --mode halfclose --conns 2 --size $((256 * KIB + 1))
}

case_urgent()
{
	wire_shared
	traffic --mode urgent --conns 2 --size 1,100,8192 --count 20
}

case_ipproto_smc()
{
	wire_shared
	traffic --ipproto --conns 2 --size "$EDGE_SIZES"
}

# The receiver gets a correct prefix, then an end, and the link lives on.
case_sender_killed()
{
	wire_shared
	set -- "$(server_addr)" --mode upload --size $((256 * KIB))
	background ip netns exec server smc_traffic server "$@" --peer-dies
	receiver=$pid
	background ip netns exec client smc_traffic client "$@" \
		--ready "$scratch/ready" --until "$scratch/never"
	sender=$pid

	wait_for "the load to start" is_ready "$sender"
	groups_before=$(smc_ctl groups | cut -d' ' -f1)
	kill -9 "$sender"
	reap "$sender" 2>/dev/null || [ $? = 137 ]
	reap "$receiver"

	traffic --size 1,4097
	[ "$(smc_ctl groups | cut -d' ' -f1)" = "$groups_before" ] ||
		die "the link group did not survive"
}

run_cases "preempted_client sendfile epoll half_close urgent ipproto_smc
	   sender_killed" "$@"
