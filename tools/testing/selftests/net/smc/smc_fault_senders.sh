#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Programs that are killed, signalled or stopped while their senders wait.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

senders_wait()
{
	[ "$layer" = c ] || [ "$(counter_total slot_waits)" -gt 0 ]
}

# crowd [SERVER OPTION]: 16 senders on two slots. Sets $sender and $receiver.
crowd()
{
	rewire 1
	smc_sysctl smcr_max_send_wr 2
	[ "$SMC_DEVICE" = rxe ] || device_fault c0 delay 2000
	load="$(server_addr) --conns 16 --size 64,4097"
	# shellcheck disable=SC2086 # it holds several words
	background ip netns exec server smc_traffic server $load "$@"
	receiver=$pid
	# shellcheck disable=SC2086
	background ip netns exec client smc_traffic client $load \
		--ready "$scratch/ready" --until "$scratch/stop"
	sender=$pid
	wait_for "the load to start" is_ready "$sender"
	wait_for "a sender to wait for a slot" senders_wait
}

disperse()
{
	: >"$scratch/stop"
	reap "$sender"
	reap "$receiver"
	expect 2 links 'device=.*_[cs]0 state=active'
	next_connection_works
}

case_killed()
{
	crowd --peer-dies
	dawdle 300
	kill -9 "$sender"
	reap "$sender" 2>/dev/null || [ $? = 137 ]
	reap "$receiver"
	expect 2 links 'device=.*_[cs]0 state=active'
	next_connection_works
}

case_signal_storm()
{
	crowd
	for _ in $(seq 40); do
		kill -STOP "$sender" "$receiver"
		dawdle 20
		kill -CONT "$sender" "$receiver"
		dawdle 20
	done
	disperse
}

case_peer_stops_reading()
{
	crowd
	kill -STOP "$receiver"
	next_connection_works
	kill -CONT "$receiver"
	disperse
}

run_cases "killed signal_storm peer_stops_reading" "$@"
