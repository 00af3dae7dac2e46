#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Completion vectors, and a flood on a shared ring. Needs two CPUs.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"

TRACING=/sys/kernel/tracing

completes_on_two_cpus()
{
	[ "$(gauges links cpu s0 | sort | xargs)" = "0 1" ]
}

# polls_on_two_cpus: in the trace, two QPs are inside a round of polling at once.
polls_on_two_cpus()
{
	# A trace that goes on growing takes minutes to read.
	echo 1 >"$TRACING/events/smc_wr/enable"
	sleep 0.2
	echo 0 >"$TRACING/events/smc_wr/enable"
	awk '{ match($0, /\[[0-9]+\]/); cpu = substr($0, RSTART, RLENGTH) }
	     /smc_wr_completion:/ {
		match($0, /qpn=[0-9]+/)
		busy[cpu] = substr($0, RSTART, RLENGTH)
		for (other in busy)
			found += busy[other] != busy[cpu]
	     }
	     /smc_wr_poll:/ { delete busy[cpu] }
	     END { exit !found }' "$TRACING/trace"
}

case_two_cpus()
{
	[ "$(nproc)" -ge 2 ] || die "needs two CPUs"
	rewire 1
	smc_sysctl smcr_max_conns_per_lgr 16
	# A sender's timer also starts rounds, on the sender's CPU. With every sender on
	# the first, only a link's vector can take it to the second.
	launcher="taskset 1"
	load_start --conns 32
	wait_for "the server's two links to complete on two CPUs" completes_on_two_cpus
	load_finish local

	launcher=
	load_start --conns 32
	[ -e "$TRACING/trace" ] || mount -t tracefs none "$TRACING"
	echo global >"$TRACING/trace_clock"
	echo 64 >"$TRACING/buffer_size_kb"
	wait_for "two links to be polled at once" polls_on_two_cpus
	load_finish local
}

case_steering()
{
	rewire 1
	smc_sysctl smcr_max_conns_per_lgr 16
	traffic
	set -- smc_ctl wr steer "$(device_name s0)"
	must_fail "Invalid argument" "$@" 0 1 2
	must_fail "out of range" "$@" 0 99
	must_fail "Invalid argument" "$@"
	"$@" 3
	traffic --conns 40
	[ "$(gauges links vector s0 | sort | xargs)" = "0 3 3" ] ||
		die "the vectors are $(gauges links vector s0 | xargs)"
}

is_flooding()
{
	gauges links flooding s0 | grep -qx 1
}

# The first group floods a small ring, whose buffers come back late.
case_flood()
{
	rewire 1
	share_receives 16
	smc_sysctl smcr_max_conns_per_lgr 16
	load_start --conns 16 --mode upload --size 64
	device_fault s0 delay 5000
	wait_for "the ring to run out" device_reached c0 rnr_naks 10
	wait_for "the flood to be noticed" is_flooding

	smc_traffic pair "$(server_addr)" --port 7610 --count 50
	expect 4 groups "$OURS"
	[ "$(gauges links flooding s0 | sort | xargs)" = "0 1" ] ||
		die "both links count as floods"
	device_fault s0 clear
	load_finish local
}

# The links of a failed ring go, and the next gets a new one.
case_ring_fails()
{
	rewire 1
	share_receives 16
	traffic
	log_expected='taking the link down'
	device_fault s0 srq_error
	wait_for "the link groups to go" has 0 groups "role=server.*$OURS"
	smc_traffic pair "$(server_addr)" --size 1,4097
	expect_gauge devices shared-recv-buffers 16
}

run_device_cases "two_cpus steering flood ring_fails" "$@"
