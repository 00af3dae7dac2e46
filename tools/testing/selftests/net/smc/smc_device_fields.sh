#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A peer's cursor, count or size that cannot be right. It may cost the connection or
# the new link that it is about, and nothing else.

set -u
# Its LLC messages are all short, so the test device can tell them apart.
SMC_VERSION=1
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"

A=7621 B=7622
# The first byte of a CDC message, and the places of its cursors' big-endian fields.
CDC=254 PRODUCER_WRAP_AT=10 PRODUCER_AT=12 CONSUMER_WRAP_AT=18 CONSUMER_AT=20
# Of SMC-Rv1: the first bytes of LLC messages, and places in them.
ADD_LINK=2 MTU_AT=32
ADD_LINK_CONT=3 KEYS_LEFT_AT=5
CONFIRM_RKEY=6 KEY_COUNT_AT=4

only_a_is_reset()
{
	ask client.$A drain=ECONNRESET
	device_fault c0 clear
	dismiss client.$A
	dismiss server.$A drain=ECONNRESET
	hang_up $B
}

# bad_cursor OFFSET BYTE: in a message to the client, which has more to send than fits.
# Once the credit exceeds the peer's buffer, a write can run off the end of the client's.
bad_cursor()
{
	log_expected=$LOG_FAULTY
	rewire 1
	ip netns exec server sysctl -qw net.smc.rmem=16384
	connect_ends $A $B
	ask client.$A send:80000
	device_fault c0 set "$1" "$2" $CDC
	ask server.$A send:1
	only_a_is_reset
}

case_consumer_too_large() { bad_cursor $((CONSUMER_AT + 1)) 1; }
case_consumer_negative() { bad_cursor $CONSUMER_AT 128; }
case_consumer_skips_wraps() { bad_cursor $CONSUMER_WRAP_AT 1; }
case_producer_negative() { bad_cursor $PRODUCER_AT 128; }

# The count is the right one, just past the end of the buffer.
case_producer_skips_wraps()
{
	rewire 1
	connect_ends $A $B
	ask server.$A send:60000
	ask client.$A recv:60000
	device_fault c0 set $PRODUCER_WRAP_AT 1 $CDC
	ask server.$A send:1000
	only_a_is_reset
}

case_consumer_passes_data()
{
	rewire 1
	connect_ends $A $B
	device_fault c0 set $((CONSUMER_AT + 2)) 32 $CDC
	ask server.$A send:1
	only_a_is_reset
}

# bad_link NETDEVS OFFSET BYTE FIRST: the spare link is refused, and handshakes go on.
bad_link()
{
	log_expected="$LOG_FAULTY|dropped unexpected LLC msg"
	rewire 2
	connect_ends $A
	wait_for_two_links
	for port in $1; do
		device_fault "$port" set "$2" "$3" "$4"
	done
	break_link_on 1 device_fault c1 qp_fatal
	wait_for "the garbled answer" device_reached s0 faults 1
	connect_ends $B
	expect 0 links 'device=.*_s1 state=active'
	hang_up $A $B
}

case_link_without_mtu() { bad_link s0 $MTU_AT 0 $ADD_LINK; }
# Each end hears that the other has more keys to come.
case_endless_keys() { bad_link "c0 s0" $KEYS_LEFT_AT 255 $ADD_LINK_CONT; }

case_too_many_keys_confirmed()
{
	rewire 1
	connect_ends $A
	device_fault c0 set $KEY_COUNT_AT 255 $CONFIRM_RKEY
	smc_traffic pair "$(server_addr)" --fallback 0x05000000
	hang_up $A
}

run_device_cases "consumer_too_large consumer_negative consumer_skips_wraps consumer_passes_data
		  producer_negative producer_skips_wraps link_without_mtu endless_keys
		  too_many_keys_confirmed" "$@"
