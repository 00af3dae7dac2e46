#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Each tracepoint's events add up to its counters, and there are none when off.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"

TRACING=/sys/kernel/tracing
# A buffer of our own, so that another user's tracing is left alone.
BUFFER=$TRACING/instances/smc_selftest
EVENTS=$BUFFER/events/smc_wr

buffer_add()
{
	[ -d $TRACING/instances ] || mount -t tracefs none $TRACING
	mkdir $BUFFER
	on_exit "rmdir $BUFFER"
	echo 4096 >$BUFFER/buffer_size_kb
}

# mismatches FILE: prints each counter that the file's events do not add up to.
mismatches()
{
	{ sed 's/ smc_wr:/ /' "$1"; smc_ctl wr devices | tr ' =' '\n '; } | awk '
		function field(name) {
			match($0, " " name "=-?[0-9]+")
			return substr($0, RSTART + length(name) + 2) + 0
		}
		function judge(name, holds, count) {
			if (!holds || !traced[name])
				print name ": traced " traced[name] + 0 ", counted " count
		}
		function same(name, count) { judge(name, traced[name] == count, count) }
		function some(name, count) { judge(name, traced[name] <= count, count) }
		/ smc_wr_post: / {
			queue = field("send") ? "send" : "recv"
			traced[queue "_doorbells"]++
			traced[queue "_requests"] += field("requests")
		}
		/ smc_wr_completion: / { traced[field("send") ? "sent" : "received"]++ }
		/ smc_wr_poll: / { traced["rounds"]++; traced["polled"] += field("completions") }
		/ smc_wr_slot_wait: / { traced["waits"]++; traced["usecs"] += field("usecs") }
		/ smc_wr_link_error: / { print }
		NF == 2 { n[$1] += $2 }
		END {
			same("send_doorbells", n["send_doorbells"])
			posted = n["send_requests"] + n["write_requests"] + n["reg_requests"]
			same("send_requests", posted)
			# The first filling of a ring is not traced.
			some("recv_doorbells", n["recv_doorbells"])
			some("recv_requests", n["recv_requests"])
			same("sent", n["send_completions"])
			same("received", n["recv_completions"])
			some("rounds", n["polls"])
			same("polled", n["send_completions"] + n["recv_completions"])
			same("waits", n["slot_waits"])
			same("usecs", n["slot_wait_us"])
		}'
}

adds_up()
{
	found=$(mismatches "$1")
	[ -z "$found" ]
}

traced()
{
	grep -q -e "$1" $BUFFER/trace || die "no '$1' in: $(head -n 30 $BUFFER/trace)"
}

case_counts()
{
	rewire 1
	buffer_add
	echo 1 >$EVENTS/enable
	crowded_traffic
	poll_until 10 adds_up $BUFFER/trace || die "$found"
	qpns=$(gauges links qpn | grep .)
	for qpn in $qpns; do
		traced "smc_wr_completion: qpn=$qpn send=0 status=0 len=44$"
	done
	traced "smc_wr_slot_wait: .* result=0$"

	echo 0 >$EVENTS/enable
	: >$BUFFER/trace
	traffic --conns 8 --size 1,4097
	! grep smc_wr_ $BUFFER/trace || die "those events came while off"
}

# perf decodes the events by itself, from their formats.
case_perf()
{
	rewire 1
	mkfifo "$scratch/control"
	background perf record -q -a -e 'smc_wr:*' -m 4M --no-buildid --synth=no --no-bpf-event \
		-o "$scratch/perf.data" -- sh -c ": >$scratch/recording; cat $scratch/control"
	recorder=$pid
	wait_for "perf to start" test -e "$scratch/recording"
	crowded_traffic
	: >"$scratch/control"
	reap "$recorder"
	perf script -i "$scratch/perf.data" >"$scratch/events"
	adds_up "$scratch/events" || die "$found"
}

case_link_error()
{
	buffer_add
	echo "status == $LOC_PROT_ERR" >$EVENTS/smc_wr_completion/filter
	echo 1 >$EVENTS/smc_wr_completion/enable
	echo 1 >$EVENTS/smc_wr_link_error/enable
	failover device_fault c0 send_status 5 "$LOC_PROT_ERR"
	qpn=$(sed -n 's/.* smc_wr_completion: qpn=\([0-9]*\) send=1 .*/\1/p' $BUFFER/trace)
	traced "smc_wr_link_error: qpn=$qpn cause=a send failed: local protection error$"
}

run_device_cases "counts perf link_error" "$@"
