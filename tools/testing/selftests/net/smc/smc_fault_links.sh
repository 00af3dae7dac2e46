#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A link that goes down at the worst times.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

# unplug_under OPTIONS...: on a wiring of two links, no connection may break.
unplug_under()
{
	log_expected=$LOG_FAULTY
	load_start "$@"
	wait_for_two_links
	dawdle 300
	break_link ip -n client link set c0 down
	load_finish faulty
}

case_two_slots()
{
	rewire 2
	smc_sysctl smcr_max_send_wr 2
	unplug_under --conns 16 --size 64,4097
}

case_255_connections()
{
	rewire 2
	unplug_under --conns 255 --stall 60
}

# The replies flow after the clients' shutdown().
case_half_closed()
{
	rewire 2
	log_expected=$LOG_FAULTY
	# Otherwise they could be over before we have seen them.
	if [ "$SMC_DEVICE" = rxe ]; then
		tc -n server qdisc add dev s0 root netem rate 20mbit
		tc -n server qdisc add dev s1 root netem rate 20mbit
	else
		device_fault s0 delay 20000
	fi
	background smc_traffic pair "$(server_addr)" --mode halfclose --conns 2 \
		--size "$(scaled $((32 * MIB)))"
	wait_for "the replies to start" replies_flow
	break_link ip -n client link set c0 down
	[ "$SMC_DEVICE" != rxe ] || tc -n server qdisc del dev s1 root
	reap "$pid"
}

replies_flow()
{
	[ "$(ip netns exec server smc_ctl sockets | grep -c ' state=22 ')" = 2 ]
}

case_first_contact()
{
	rewire 1
	storm_start 1
	for _ in 1 2 3; do
		dawdle 100
		flap 0
	done
	storm_stop
}

case_add_link()
{
	rewire 2
	log_expected=$LOG_FAULTY
	load_start --conns 4 --size 64,4097
	flap 1
	for _ in 1 2; do
		dawdle 100
		flap 1
	done
	load_finish faulty
	next_connection_works
}

case_connection_storm()
{
	rewire 2
	storm_start 8
	wait_for_two_links
	dawdle 500
	flap 0
	storm_stop
}

run_cases "two_slots 255_connections half_closed first_contact add_link connection_storm" "$@"
