#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# When the Rust layer lets data wait for more, and when it must not. The times hold on
# a clock that counts instructions.
# shellcheck disable=SC2086 # the steps are words

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"

# With the longest period, a wait cannot be mistaken for work.
LONG_PERIOD=10000
AT_ONCE='took<0.001'
# Fewer than a link has slots, so that none has to wait for one.
BURST="s.writes:50 c.recv:3200"

# measured CONNECTIONS STEP...: counts all but the handshakes and the closes.
measured()
{
	conns=$1
	shift
	steps_start smcr "$conns" open pause:0.1 stop "$@" stop
	measure steps_continue
}

slow_gathering()
{
	rewire 1
	set_for_case $PARAMETERS/gather_usecs $LONG_PERIOD
}

case_small_writes()
{
	rewire 1
	measured 1 $BURST
	rose send_requests -le 10
	rose write_requests -le 10
	steps_finish
}

case_shared_doorbell()
{
	rewire 1
	measured 32 s.send:64 c.recv:64
	rose send_requests -ge 32
	rose send_doorbells -le 8
	steps_finish
}

# As a web server sends a head and a file.
case_corked_replies()
{
	rewire 1
	measured 32 s.cork s.send:64 s.cork:off c.recv:64
	rose send_requests -ge 32
	rose send_doorbells -le 8
	steps_finish
}

# Nothing but the timer tells the layer that these writes have ended.
case_wait_is_bounded()
{
	slow_gathering
	steps smcr 1 open pause:0.1 $BURST 'took>0.005' 'took<0.011'
}

case_reader_ends_wait()
{
	slow_gathering
	steps smcr 1 open pause:0.1 s.writes:50 s.try_recv=EAGAIN c.recv:3200 $AT_ONCE
}

case_lone_writes()
{
	slow_gathering
	lone="pause:0.05 s.send:64 c.recv:64 $AT_ONCE"
	echo="c.send:64 s.recv:64 $AT_ONCE s.send:64 c.recv:64 $AT_ONCE"
	steps smcr 1 open $lone $lone $lone $echo $echo $echo $echo $lone
}

# never_waits STEP...: after those, each write rings a doorbell of its own.
never_waits()
{
	measured 1 "$@" $BURST $AT_ONCE
	rose send_doorbells -ge 50
	steps_finish
}

case_busy_polling()
{
	slow_gathering
	never_waits s.busy_poll:50
}

case_no_autocorking()
{
	slow_gathering
	smc_sysctl autocorking_size 0
	never_waits
}

# case_deferral of smc_device_polling.sh shows that this load would be deferred.
case_turned_off()
{
	rewire 1
	set_for_case $PARAMETERS/gather_usecs 0
	set_for_case $PARAMETERS/defer_usecs 200
	never_waits
	measure answering_crowd
	rose deferrals = 0
}

# Programs that sleep between requests, beside a connection whose reader has stalled.
case_sleepers()
{
	slow_gathering
	steps_start smcr 1 open c.send:64 s.send:64 stop
	smc_traffic pair "$(server_addr)" --conns 16 --pause 0.002 --warmup 0.05 --seconds 0.2 |
		tee "$scratch/result"
	p99=$(sed -n 's/.* p99_us=\([0-9]*\).*/\1/p' "$scratch/result")
	[ "$p99" -lt $((LONG_PERIOD / 2)) ] || die "their messages wait for the timer"
	steps_finish
}

# Whichever thread rings for a longer chain pays for it all, and falls behind the others.
case_threads_go_in_pairs()
{
	rewire 1
	traffic --count 1
	measure traffic --conns 100 --count 40
	rose send_doorbells -gt $(($(rise send_requests) * 2 / 5))
	rose send_doorbells -lt $(($(rise send_requests) * 9 / 10))
}

# Nothing else would have the reply's completion polled for 5 ms.
case_close_after_reply()
{
	slow_gathering
	for ending in close shut_wr; do
		for reply in send:64 writes:50; do
			steps smcr 1 open pause:0.1 c.send:64 s.recv:64 s.$reply \
				s.$ending $AT_ONCE c.drain=whole,EOF $AT_ONCE
		done
	done
}

run_device_cases "small_writes shared_doorbell corked_replies wait_is_bounded reader_ends_wait
		  lone_writes busy_polling no_autocorking turned_off sleepers threads_go_in_pairs
		  close_after_reply" "$@"
