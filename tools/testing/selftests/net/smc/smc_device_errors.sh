#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Faults of the test device that end a group, or come as it ends.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"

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
		[ "$(counters_of devices c0 | grep -c ^error_)" = "$GENERAL_ERR" ] ||
		die "some statuses were not counted: $(counters_of devices c0 | grep ^error_)"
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

# On the only link. A CQ that has failed takes no flushes.
case_cq_error()
{
	rewire 1
	doomed_load --mode duplex --conns 4 --size 4097
	log_expected="$log_expected|not flushed after"
	strike cq_error
	load_outcome
	wait_for "the link to go" has 0 links 'device=.*_[cs]0 '
	next_connection_works
	# That warning comes a second after the link has gone, and is not the next case's.
	unwire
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

second_link_requests()
{
	echo $(($(device_counter c1 send_requests) + $(device_counter s1 send_requests)))
}

# A group that ends tells its peer, on one link after another until that works.
case_farewell_fails()
{
	log_expected=$LOG_FAULTY
	rewire 2
	traffic --size 1
	wait_for_two_links
	wait_for "the connection to close" is_idle SMC
	before=$(second_link_requests)
	device_fault c0 send_status 1 "$GENERAL_ERR"
	device_fault s0 send_status 1 "$GENERAL_ERR"
	reload "0 1"
	[ "$(second_link_requests)" -gt "$before" ] || die "a failed send passed for delivered"
	device_fault c0 clear
	device_fault s0 clear
	next_connection_works
}

run_device_cases "send_statuses recv_statuses missing_completions cq_error deep_flush
		  farewell_fails" "$@"
