#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A link that loses nothing, and has far more to send than its wire takes.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

STREAMS=32
SLOTS=64
BUFFER=$((512 * KIB))

slots_in_use()
{
	test "$(gauges links slots-in-use s0)" "$1" "$2"
}

# The streams' buffers hold 13 s of the wire. The peer gives an LLC reply 2 s.
case_others_pass()
{
	rewire 1
	smc_sysctl wmem $BUFFER
	smc_sysctl rmem $BUFFER
	tc -n server qdisc add dev s0 root netem rate 10mbit limit 10000
	load_start --mode download --conns $STREAMS --size $BUFFER --epoll --stall 60
	link=$(smc_ctl links | sed 's/conns=.*//')
	[ "$(counter_total send_backlogged)" -ge $((STREAMS / 2)) ] || die "there is no backlog"
	expect_gauge links slots $SLOTS
	slots_in_use -lt $SLOTS || die "the backlog has taken every slot"

	# Its buffers are new, so it takes a registration and a CONFIRM RKEY each way.
	smc_traffic pair "$(server_addr)" --port 7610 --count 5 --stall 3

	tc -n server qdisc change dev s0 root netem rate 10gbit limit 10000
	load_finish local
	[ "$(smc_ctl links | sed 's/conns=.*//')" = "$link" ] || die "the link was replaced"
	wait_for "the idle link to have its slots back" slots_in_use -eq 0
}

[ "$SMC_DEVICE" = rxe ] || skip_all "the test device sends no packets"
check_machine
[ "$layer" = rust ] || skip_all "needs the Rust layer"
run_cases "others_pass" "$@"
