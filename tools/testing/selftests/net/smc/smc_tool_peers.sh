#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What smc-wr shows of the peers and services that are kept on TCP.

here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"
# shellcheck source=lib_tool.sh
. "$here/lib_tool.sh"

TOO_SHORT='too short to repay a handshake (0x06040000)'
BROKEN='RoCE between the two hosts failed lately.*(0x06010000)'
SERVER=$(server_addr)

# The arguments of smc_traffic, as an ordinary TCP program.
requests()
{
	echo ping >"$scratch/text"
	echo "$SERVER --port $ECHO_PORT --tcp --mode texts" \
		"--request-file $scratch/text --reply-file $scratch/text"
}

# flood STATUS
flood()
{
	# shellcheck disable=SC2046 # they are words
	tool "$1" client run --strict -- smc_traffic client $(requests) --per-conn 1 --seconds 0.2
}

case_blocked_peer()
{
	rewire 1
	log_expected="$PEER_WENT_FIRST|taking the link down"
	echo_server
	tool 0 client peers
	said 'nothing is remembered'
	device_fault c0 lose
	connects tcp
	connects tcp
	said "$BROKEN" 'mend: .*smc-wr peers --forget'
	device_fault c0 clear

	unprivileged 0 client peers
	said "^$SERVER  *\\*  both  TCP   1 failure, next try in [0-9]* s  $BROKEN"
	tool 0 server peers --json
	said "\"address\":\"$SUBNET.1\"" '"code":"0x06010000"' '"failures":1' '"on_tcp":true'
	tool 0 '' peers --json
	never_said address
	tool 0 client doctor
	said "^warn  SMC is paused with 1 peer, such as $SERVER (1 failure"
	tool 0 client stat --prometheus
	said 'reason_info{code="0x06010000",reason="RoCE between'

	unprivileged 4 client 'peers --forget'
	tool 2 client peers --forget "$SERVER:$ECHO_PORT"
	tool 0 client peers --forget "$SUBNET.77"
	said 'forgot 0 records'
	tool 0 client peers "$SERVER"
	said "$BROKEN"
	tool 0 client peers --forget "$SERVER"
	said 'forgot 1 record'
	hold 1
	tool 0 client conns
	said "the peer declined: $BROKEN"
	release
	tool 0 client peers
	said 'the peer said so'
	for side in client server; do
		tool 0 $side peers --forget
	done
	connects smc
}

case_short_service()
{
	rewire 1
	short_conns_on_tcp 1
	# The server's run needs a program that ends well.
	start server listening ip netns exec server smc-wr run --strict -- sh -c \
		"smc_traffic server $(requests) & trap 'kill \$!; exit 0' USR1; wait"
	server_pid=$pid
	flood 0
	said "as client: the service's connections are $TOO_SHORT"
	tool 0 client peers
	said "^$SERVER  *$ECHO_PORT  client  TCP .* short  .*$TOO_SHORT"
	tool 0 server peers
	said "^\\*  *$ECHO_PORT  server .*$TOO_SHORT"
	for side in client server; do
		tool 0 $side doctor
		said '^ok    so far' "$TOO_SHORT"
		never_said ^warn
	done
	kill -USR1 "$server_pid"
	ended 0 server "$server_pid"
	said "as server: the service's connections are $TOO_SHORT"
}

# However short the connections, a server without SMC is a fault.
case_plain_server()
{
	rewire 1
	short_conns_on_tcp 1
	# shellcheck disable=SC2046 # they are words
	start server listening ip netns exec server smc_traffic server $(requests)
	flood 1
	said 'did not offer SMC'
	never_said "$TOO_SHORT"
}

case_probe_by_default()
{
	rewire 1
	short_conns_on_tcp 1
	start listener "$SERVER" ip netns exec server smc-wr probe --listen "$SERVER"
	listener_pid=$pid
	tool 0 client probe --seconds 0.1 "$SERVER"
	ended 0 listener "$listener_pid"
}

run_device_cases "blocked_peer short_service plain_server probe_by_default" "$@"
