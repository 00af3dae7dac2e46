#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Controls: the checks that the other tests rest on can fail.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

PORT=7609
NO_SMC_DEVICE=0x03030000

pair()
{
	smc_traffic pair "$(server_addr)" --port "$PORT" "$@"
}

case_wrong_byte()
{
	wire_shared
	must_fail "server: .*wrong byte at offset 0:" pair --size 1 --corrupt 0
	must_fail "client: .*wrong byte at offset 200000:" \
		pair --mode download --size 200001 --corrupt 200000
}

case_wrong_layer()
{
	other=rust
	[ "$layer" = c ] || other=c
	must_fail "the layer is $layer, not $other" check_layer "$other"
}

case_kernel_error()
{
	echo "<3>smc selftest: this error is a control" >/dev/kmsg
	must_fail "this error is a control" log_check
	log_expected="this error is a control"
}

# outcome_of LINE...: of a load that failed, and said that.
outcome_of()
{
	printf '%s\n' "$@" >"$scratch/complaints"
	background false
	load_pid=$pid
	load_outcome
}

case_false_end()
{
	reset="smc_traffic server: connection 1: recv at offset 5: Connection reset by peer"
	outcome_of "$reset"
	must_fail "without a word" outcome_of
	for complaint in "the replies ended at offset 5 of 9" \
			 "the stream ended before the receipt" \
			 "sent 9 bytes, but the peer got 5" \
			 "cannot send the receipt: Broken pipe"; do
		must_fail "no error of the socket's" \
			outcome_of "$reset" "smc_traffic client: connection 0: $complaint"
	done
}

judge_counters()
{
	printf '%s\n' "$@" | awk -v scope=local -f "$here/counters.awk"
}

case_wrong_counters()
{
	must_fail "polls did not move" judge_counters polls=5 now polls=5
	must_fail "stray_completions is 1" judge_counters now stray_completions=1
	must_fail "error_flush is 2" judge_counters now error_flush=2
	must_fail "3 messages sent, 2 received" \
		judge_counters now "send_requests=3 recv_completions=2"
}

case_smcr_seen()
{
	rewire 1
	load_start --port "$PORT" --conns 2
	ip netns exec server smc_ctl check "$PORT" 2
	must_fail "has 2 SMC-R sockets, not 3" ip netns exec server smc_ctl check "$PORT" 3
	load_finish local
	ip netns exec client smc_ctl stats | grep '^smcr_connections=2 fallbacks=0 '
}

# Without an EID for rxe, or a device, the traffic flows as before, but over TCP.
case_tcp_fallback()
{
	rewire 1
	case $SMC_DEVICE in
	rxe) smc_ctl eid del "$EID" ;;
	*) device_del c0 ;;
	esac
	must_fail "is TCP, not SMC-R" pair

	load_start --port "$PORT" --fallback "$NO_SMC_DEVICE"
	must_fail "not SMC-R" ip netns exec client smc_ctl check "$PORT"
	load_stop
	ip netns exec client smc_ctl stats | grep '^smcr_connections=0 fallbacks=2 '
	expect 0 groups "$OURS"
}

run_cases "wrong_byte wrong_layer kernel_error false_end wrong_counters smcr_seen
	   tcp_fallback" "$@"
