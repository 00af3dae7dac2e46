#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Faults of the test device that end a group's only link.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"
# shellcheck source=lib_faults.sh
. "$here/lib_faults.sh"

# each_status FAULT
each_status()
{
	rewire 1
	for status in $(seq "$GENERAL_ERR"); do
		doomed_load
		strike "$1" 1 "$status"
		load_outcome
		wait_for "the link to go" has 0 links 'device=.*_[cs]0 '
	done
	[ "$layer" = c ] ||
		[ "$(grep -c ^error_ "$COUNTERS_DIR"/*_c0/counters)" = "$GENERAL_ERR" ] ||
		die "some statuses were not counted: $(grep ^error_ "$COUNTERS_DIR"/*_c0/counters)"
	next_connection_works
}

case_send_statuses() { each_status send_status; }
case_recv_statuses() { each_status recv_status; }

# The device goes while it owes completions, and never gives them.
case_missing_completions()
{
	rewire 1
	doomed_load --conns 4
	log_expected="$log_expected|not flushed after"
	strike withhold
	background device_del c0
	wait_for "the device to go" has_ended "$pid"
	reap "$pid"
	load_outcome
	rewire 1
	next_connection_works
}

# A failed CQ loses messages that the peer knows to have arrived. Not even a second
# link could save their connections. It takes no flushes either.
case_cq_error()
{
	rewire 1
	doomed_load --mode duplex --conns 4 --size 4097
	log_expected="$log_expected|not flushed after"
	strike cq_error
	load_outcome
	wait_for "the link to go" has 0 links 'device=.*_[cs]0 '
	next_connection_works
}

# More flushes at once than a CQ of 32,766 entries for all links would hold.
case_deep_flush()
{
	log_expected=$LOG_FAULTY
	rewire 1
	queue_depths 2048
	smc_sysctl smcr_max_conns_per_lgr 16
	smc_sysctl wmem $((16 * KIB))
	smc_sysctl rmem $((16 * KIB))
	traffic --conns $((16 * 16 + 1)) --epoll
	expect 17 groups "role=client.*$OURS"
	strike qp_fatal
	[ "$(device_counter c0 cq_overflows)" = 0 ] || die "a CQ overflowed"
	wait_for "the links to go" has 0 links 'device=.*_c0 '
	rewire 1
	next_connection_works
}

run_device_cases "send_statuses recv_statuses missing_completions cq_error deep_flush" "$@"
