#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# One side of a test between two guests. The server POWERS ITSELF OFF under load.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"
read_peer_arguments "$@"

LOAD="--mode duplex --conns 4 --size 4097,32769 --stall $MEETING_SECONDS"

# has_carried tx|rx BYTES
has_carried()
{
	[ "$(smc_ctl stats | sed "s/.*$1_bytes=//; s/ .*//")" -gt "$2" ]
}

die_under_load()
{
	# shellcheck disable=SC2086 # it holds several words
	background smc_traffic server "$server" $LOAD
	poll_until "$MEETING_SECONDS" has_carried rx "$MIB" || die "no traffic came"
	# The client must have read 1 MiB, and some of this is still in buffers.
	poll_until "$MEETING_SECONDS" has_carried tx $((3 * MIB)) || die "no traffic left"
	echo b >/proc/sysrq-trigger
}

survive()
{
	log_expected=$LOG_FAULTY
	# Only the keepalive finds the loss if no send is under way.
	echo 2 >/proc/sys/net/smc/smcr_testlink_time
	# shellcheck disable=SC2086
	must_fail "connection [0-9].* at offset .*: Connection reset by peer" \
		smc_traffic client "$server" $LOAD --until "$scratch/never"
	has_carried rx "$MIB" || die "the peer died too early"
	wait_for "the link group to go" has 0 groups .
	side_down "$netdev" "$address"
	rewire 1
	next_connection_works
}

case_peer_dies()
{
	side_up "$netdev" "$address"
	case $role in
	server) die_under_load ;;
	client) survive ;;
	esac
}

run_cases peer_dies
