#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Messages that no good peer sends, and completions that no good device gives.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"

CDC=254
TEST_LINK_V2=39
FAULT=$TEST_DEVICE_DIR/test_s0/fault

# The C layer counts nothing.
total_is()
{
	wanted=$1
	shift
	[ "$layer" = c ] || [ "$(counter_total "$@")" = "$wanted" ]
}

# each_type LENGTH: in bursts that the receive ring holds.
each_type()
{
	before=$(device_counter s0 faults)
	for type in $(seq 0 255); do
		echo "message $type $1" >"$FAULT"
		[ $((type % 16)) != 15 ] || sleep 0.02
	done
	device_reached s0 faults $((before + 256)) || die "some messages met no receive"
}

# under_load LENGTH...: every type, at each of those.
under_load()
{
	rewire 1
	load_start --conns 2
	log_expected='dropped a message|callbacks suppressed'
	for length in "$@"; do
		each_type "$length"
	done
}

# No handler takes these lengths. The 127 optional types count only when empty.
case_too_short()
{
	under_load 0 1 25
	wait_for "the count" total_is $((256 + 2 * 129)) rx_unknown_type rx_bad_length
	load_stop
}

# Those that reach a handler have no length field. CDC takes no long message.
# These are all alike, so smc_device_failover.sh's long_messages_apart looks for overwrites.
case_long_enough()
{
	under_load 44 49 8192
	wait_for "the count" total_is 2 rx_bad_length
	load_stop
}

# The log is checked too.
case_optional_type()
{
	rewire 1
	load_start --conns 2
	before=$(device_counter s0 faults)
	device_fault s0 message 133 44
	device_reached s0 faults $((before + 1)) || die "it met no receive"
	load_stop
	total_is 0 rx_unknown_type rx_bad_length || die "it was counted as a fault"
}

# Receives share the room for the rest of a long message, unless they have one segment.
case_overwritten()
{
	rewire 1
	load_start --conns 2
	log_expected='dropped a message that the next one overwrote'
	device_fault s0 withhold
	device_fault s0 message $TEST_LINK_V2 8192
	device_fault s0 message $TEST_LINK_V2 8192
	device_fault s0 release
	load_stop
	dropped=1
	[ "$SMC_DEVICE" != one-sge ] || dropped=0
	total_is $dropped rx_overwritten || die "$(counter_total rx_overwritten) were dropped"
}

case_stray_completion()
{
	rewire 1
	load_start --conns 2
	log_expected='dropped a completion of no request'
	device_fault s0 stray
	# The device spares a consumer that it cannot vouch for.
	if [ "$layer" = c ]; then
		wait_for "the stray to be held back" device_reached s0 refused_strays 1
		load_stop
		return
	fi
	load_stop
	[ "$(counter_total stray_completions)" = 1 ] || die "it was not counted"
	expect 2 links 'device=.*_[cs]0 state=active'
}

# It takes down that link alone.
case_too_long()
{
	failover device_fault c0 message $CDC 8193
}

run_device_cases "too_short long_enough optional_type overwritten stray_completion too_long" "$@"
