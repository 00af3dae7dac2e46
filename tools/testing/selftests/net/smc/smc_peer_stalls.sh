#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# One side of a test of stalls between two machines, of which exactly one has a stock
# net/smc. Both sides need the same SMC_SEED and SMC_SCALE. The client prints the verdicts.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"
# shellcheck source=lib_stalls.sh
. "$here/lib_stalls.sh"
read_peer_arguments "$@"

peer=client
[ "$role" = server ] || peer=server
if is_stock; then
	stock=$role ours=$peer
else
	stock=$peer ours=$role
fi

# The port goes down first, or a stock side would wait for ever for its sends.
regroup="ip link set $netdev down && rdma link delete $(device_name "$netdev") &&
	 ip link set $netdev up && rdma link add $(device_name "$netdev") type rxe netdev $netdev"

# sweep LATE_SIDE "CONTACTS" "SHAPES" STALLS
sweep()
{
	late=$1
	shift
	run_stall "$role" "$server" "$@" --stock "$stock" --late "$late" --regroup "$regroup"
}

# begin CASE: without what a failure has left in the link group.
begin()
{
	stalls_begin "$1"
	sh -c "$regroup"
	port_wait "$netdev"
}

case_set_up()
{
	side_up "$netdev" "$address"
	# A long exchange must fill the buffers.
	echo $((64 * KIB)) >/proc/sys/net/smc/rmem
}

# at_messages CASE LATE_SIDE
at_messages()
{
	begin "$1"
	at_each_message 1
	sweep "$2" warm echo 7
	sweep "$2" warm request "$BRIEF"
	sweep "$2" first echo 7
}

# at_steps CASE LATE_SIDE
at_steps()
{
	begin "$1"
	sweep "$2" warm "echo request greeting half_close abandoned" "$HANDSHAKE_TIMES"
	sweep "$2" first "echo request greeting" "$HANDSHAKE_TIMES"
}

case_stock_message_late() { at_messages stock_message_late "$stock"; }
case_our_message_late() { at_messages our_message_late "$ours"; }
case_stock_stalls() { at_steps stock_stalls "$stock"; }
case_ours_stalls() { at_steps ours_stalls "$ours"; }

case_teardown()
{
	ip link set "$netdev" down
	side_down "$netdev" "$address"
	log_expected="$LOG_FAULTY|$PEER_WENT_FIRST"
}

[ "$SMC_DEVICE" = rxe ] || skip_all "the test device sends no packets"
run_stall_cases "set_up stock_message_late our_message_late stock_stalls ours_stalls unload"
