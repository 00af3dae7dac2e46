#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Cables that are pulled again and again. No established connection may break.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

PORT=7621
# Less than the first retry, which must not be needed to make up for a lost request.
RELINK_SECONDS=3
# On rxe, c1 cannot reach s0. If one port comes first, that try takes 5 s to fail.
[ "$SMC_DEVICE" != rxe ] || RELINK_SECONDS=$((RELINK_SECONDS + 5))
# These cases wait a great deal, and each look starts several programs.
# shellcheck disable=SC2034 # lib_wire.sh reads it
POLL_SECONDS=0.3

# set_port NETDEV up|down
set_port()
{
	case $1 in
	c?) ip -n client link set "$1" "$2" ;;
	s?) ip -n server link set "$1" "$2" ;;
	esac
}

# Every group has both links, on both sides.
all_redundant()
{
	smc_ctl links | awk '
		{ links[$1]++ }
		$4 != "state=active" { exit 1 }
		END { for (group in links) if (links[group] != 2) exit 1; exit !NR }' &&
		! smc_ctl groups | grep -qv type=symmetric
}

# unplug NETDEV: until no link is left on its cable.
unplug()
{
	set_port "$1" down
	wait_for "the links on $1 to go" has 0 links "device=.*_[cs]${1#?} state=active"
}

# The far port loses its carrier too, so both ends then ask for a link at once.
case_replug()
{
	log_expected=$LOG_FAULTY
	rewire 2
	connect_ends $PORT
	wait_for_two_links
	for port in s1 c1 s1 c1 s1 c1 s1 c1 s1 c1; do
		unplug $port
		# Let an attempt on the dying port run out.
		wait_for "quiet" has 0 links state=activating
		sleep 1
		set_port $port up
		port_wait c1
		port_wait s1
		poll_until $RELINK_SECONDS all_redundant ||
			die "no spare link after $port came back: $(smc_ctl links)"
	done
	unplug c0
	hang_up $PORT
}

# The cable is back before the far end has noticed, or while a link to it is tried.
case_flap()
{
	log_expected=$LOG_FAULTY
	rewire 2
	connect_ends $PORT
	wait_for_two_links
	for port in c1 s1 c1 s1; do
		broken=$(links_on 1)
		set_port $port down
		dawdle 1000
		set_port $port up
		wait_for "the broken link to go" has 0 links "$broken"
		wait_for "the spare link" all_redundant
	done
	unplug s0
	hang_up $PORT
}

# Each port in turn, under long connections and while short ones come and go.
case_churn()
{
	log_expected=$LOG_FAULTY
	rewire 2
	# Without a pause, the load would take all of an emulated CPU.
	for port in c0 s0 c1 s1; do
		case $SMC_DEVICE:$port in
		rxe:c?) tc -n client qdisc add dev $port root netem delay 20ms ;;
		rxe:s?) ;;
		*) device_fault $port delay 10000 ;;
		esac
	done
	load_start --conns 8 --size 64,4097 --stall 60
	storm_start 4
	failovers=0
	while [ $failovers -lt "$(scaled 100)" ]; do
		for port in c0 s1 s0 c1; do
			wait_for "the spare links" all_redundant
			dawdle 100
			unplug $port
			set_port $port up
			failovers=$((failovers + 1))
			! has_ended "$load_pid" || die "a connection broke in failover $failovers"
		done
	done
	load_stop
	echo "$failovers failovers, which left $(count_of groups role=server) link groups"
	storm_stop
}

# The same a thousand times, with queue pairs that fail, and with no more pause than it
# takes to get the link back. Only one end hears of each failure from its device.
case_thousand()
{
	[ "$SMC_DEVICE" != rxe ] || die "this needs the test device"
	log_expected=$LOG_FAULTY
	rewire 2
	# These keep messages under way, and leave most of the CPU to the failovers.
	for port in c0 s0 c1 s1; do
		device_fault $port delay 1000
	done
	tc -n client qdisc add dev c0 root netem delay 10ms
	load_start --conns 4 --size 64,4097,64,20000 --pause 0.01 --stall 60 --timeout 7200
	storm_start 2
	smc_ctl failover "$(scaled 1000)" test_c0 test_s1 test_s0 test_c1
	load_stop
	echo "$(scaled 1000) failovers, which left $(count_of groups role=server) link groups"
	ip netns exec server smc_ctl stats
	storm_stop
}

# The sender has gone long before its reader starts, and both links fail meanwhile.
case_slow_reader()
{
	log_expected=$LOG_FAULTY
	rewire 2
	connect_ends $PORT
	wait_for_two_links
	dismiss client.$PORT send:100000
	for port in c0 s1; do
		unplug $port
		set_port $port up
		wait_for "the spare link" all_redundant
	done
	sleep 3
	dismiss server.$PORT recv:100000 recv:1=EOF
}

run_cases "replug flap churn slow_reader" "$@"
