#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Each fault of the test device, under load on two links. No connection may
# break or lose a byte.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"

# survive COMMAND...: the link c0-s0 goes on carrying its connections.
survive()
{
	two_links_under_load
	"$@"
	sent=$(device_counter c0 send_requests)
	wait_for "more traffic on the link" device_reached c0 send_requests $((sent + 50))
	expect 2 links 'device=.*_[cs]0 state=active conns=[1-9]'
	load_finish local
}

rnr()
{
	strike rnr 20
	wait_for "the peer to meet them" device_reached s0 rnr_naks 20
}

is_quiet()
{
	interrupts=$(device_counter c0 interrupts)
	sleep 0.2
	[ "$(device_counter c0 interrupts)" = "$interrupts" ]
}

withhold()
{
	strike withhold
	wait_for "the interrupts to stop" is_quiet
	device_fault c0 release
}

case_rnr() { survive rnr; }
case_delay() { survive strike delay 2000; }

case_withhold()
{
	set_for_case $PARAMETERS/failover_timeout_ms 3000
	survive withhold
}

case_clear()
{
	rewire 1
	device_fault c0 setup 1
	device_fault c0 clear
	traffic --size 1,4097
	[ "$(device_counter c0 faults)" = 0 ] || die "a fault struck after clear"
}

case_poll() { failover strike poll 3; }
case_post_send() { failover strike post_send 5; }
case_post_chained() { failover strike post_chained 2; }
case_post_recv() { failover strike post_recv 3; }
case_send_status() { failover strike send_status 5 "$LOC_PROT_ERR"; }
case_recv_status() { failover strike recv_status 5 "$GENERAL_ERR"; }
case_lose() { failover device_fault c0 lose; }
case_qp_fatal() { failover strike qp_fatal; }
# A CQ that has failed takes no flushes.
case_cq_error()
{
	log_expected='not flushed after'
	failover strike cq_error
	# That warning comes a second after the link has gone, and is not the next case's.
	unwire
}

case_device_fatal() { failover strike device_fatal; }

case_vanish()
{
	failover device_fault c0 vanish
	wait_for "the device to go" device_is_gone c0
}

case_bad_commands()
{
	rewire 1
	for command in explode post_send "post_send 0" "post_send 1 4096" "send_status 1 0" \
		       "send_status 1 22" "delay -1" "withhold 1" swap "swap 1 256" \
		       "set 1" "set 1 256" "slow_dereg 1"; do
		! device_fault c0 "$command" 2>/dev/null || die "'$command' was accepted"
	done
	traffic --size 1,4097
}

run_device_cases "rnr delay withhold clear poll post_send post_chained post_recv send_status
		  recv_status lose qp_fatal cq_error device_fatal vanish bad_commands" "$@"
