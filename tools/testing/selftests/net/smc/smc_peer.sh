#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# One side of a test between two machines, whose layers may differ. Both sides
# need the same SMC_SCALE.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"
read_peer_arguments "$@"

# exchange PORT OPTIONS...: a port each, so that a failure spoils no later case.
exchange()
{
	counters_mark
	# shellcheck disable=SC2086 # they are words
	$launcher smc_traffic "$role" "$server" --port "$@"
	counters_check peer
}

case_first_contact()
{
	side_up "$netdev" "$address"
	first_contact exchange 7610 --size 1 --stall "$MEETING_SECONDS"
}

case_echo() { exchange 7611 --size "$EDGE_SIZES"; }
case_upload() { exchange 7612 --mode upload --size "$(scaled $((4 * MIB)))"; }
case_download() { exchange 7613 --mode download --size "$(scaled $((4 * MIB)))"; }
case_duplex() { exchange 7614 --mode duplex --conns 4 --size "$(scaled $((256 * KIB)))"; }
case_conns_64() { exchange 7615 --conns 64 --size 1,64,4097 --count "$(scaled 4)"; }
case_half_close() { exchange 7616 --mode halfclose --size $((256 * KIB + 1)); }
case_urgent() { exchange 7617 --mode urgent --size 1,100,8192 --count 4; }

# Neither side may take its device away while the other still checks a case.
case_teardown()
{
	smc_traffic "$role" "$server" --port 7618 --size 1
	wait_for "the connections to close" is_idle SMCSIDE
	side_down "$netdev" "$address"
}

run_cases "first_contact echo upload download duplex conns_64 half_close urgent"
