#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What a namespace remembers: peers that fail a handshake, and services whose
# connections are short. The rates need a clock that the host's load cannot slow.

here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"

# What a visit or a pool prints for the client and the server.
SMC='[0-9]+xSMC-R/SMC-R'
SHORT='[0-9]+x06040000/06040000'
PAUSED='[0-9]+x06010000/03010000'
TOLD='[0-9]+x06010000/06010000'
TIMED_OUT=1x02010000/02010000
AT_ONCE='ms=[0-9]{1,2}'
IN_TIME='ms=[1-4][0-9]{3}'
# Up to 99 connections may go by before the choice is made.
DECIDES="[6-9][0-9]xSMC-R/SMC-R $SHORT"

addrs=1

# visits STEP PATTERN...: the steps share a listener, and each must print that.
visits()
{
	steps=
	: >"$scratch/wanted"
	while [ $# != 0 ]; do
		steps="$steps $1"
		echo "$1 $2( ms=[0-9]+)?" >>"$scratch/wanted"
		shift 2
	done
	# shellcheck disable=SC2086 # the steps are words
	smc_steps any "$(server_addr):7612" 1 "spread:$addrs" $steps >"$scratch/found"
	while read -r wanted; do
		read -r found <&3 || found=
		echo "$found" | grep -qxE "$wanted" || die "expected '$wanted', got '$found'"
	done <"$scratch/wanted" 3<"$scratch/found"
}

by_default()
{
	rewire 1
	short_conns_on_tcp 1
}

block_roce()
{
	log_expected="$PEER_WENT_FIRST|taking the link down"
	device_fault c0 lose
}

case_roce_blocked()
{
	rewire 1
	block_roce
	visits pool:8 "$TIMED_OUT $TOLD $IN_TIME" pool:8 "$PAUSED $AT_ONCE"
	for pause in 10 20 40 80 160 300 300; do
		sleep $((pause - 2))
		visits pool:2 "$PAUSED $AT_ONCE"
		sleep 3
		visits pool:8 "$TIMED_OUT $PAUSED $IN_TIME"
	done
	device_fault c0 clear
	visits pool:1 "$PAUSED"
	sleep 300
	visits pool:1 "$SMC" pool:8 "$SMC"
}

# The server's memory spares a client that has none, as a stock kernel has not.
case_server_remembers()
{
	rewire 1
	block_roce
	visits pool:1 "$TIMED_OUT"
	device_fault c0 clear
	in_ns client smc_ctl forget
	visits pool:1 "$TOLD $AT_ONCE" pool:1 "$PAUSED"
	forget_peers
	visits pool:8 "$SMC"
}

client_is()
{
	ss -N client -Htn state "$1" | grep -q .
}

# The answer to a proposal is lost, and the client's second SYN gets through.
case_silent_server()
{
	rewire 1
	tc -n server qdisc add dev s0 root netem delay 400ms
	background visits pool:1 1x02050000/03010000
	wait_for "TCP's handshake" client_is established
	tc -n server qdisc del dev s0 root
	tc -n server qdisc add dev s0 root netem loss 100%
	wait_for "the second SYN" client_is syn-sent
	tc -n server qdisc del dev s0 root
	reap "$pid"
	visits pool:2 "2x06030000/03010000 $AT_ONCE"
	sleep 10
	visits pool:1 "$SMC" pool:8 "$SMC"
}

case_short_then_long()
{
	by_default
	visits visit:300,1,0 "$DECIDES" visit:100,100,0 "$SHORT $SMC"
}

case_ten_requests_then_quiet()
{
	by_default
	visits visit:150,10,0 "$DECIDES" visit:1,1,1100 "$SHORT" pool:8 "$SMC"
}

case_health_check()
{
	by_default
	visits pool:8 "$SMC" visit:5,1,1000 "$SMC" pool:8 "$SMC" \
		visit:200,1,20 "$SMC" pool:8 "$SMC"
}

case_burst()
{
	by_default
	visits pool:300 "$SMC"
}

case_parameter()
{
	by_default
	visits visit:100,1,0 "$DECIDES"
	short_conns_on_tcp 0
	visits visit:200,1,0 "$SMC"
}

# To the client these are eight services, none of them busy.
case_server_decides()
{
	by_default
	addrs=8
	for host in $(seq $((SERVER_HOST + 1)) $((SERVER_HOST + addrs - 1))); do
		ip -n server addr add "$SUBNET.$host/24" dev s0
	done
	visits visit:400,1,4 "$DECIDES" visit:1,1,1100 "$SHORT" pool:8 "$SMC"
}

run_device_cases "roce_blocked server_remembers silent_server short_then_long
	ten_requests_then_quiet health_check burst parameter server_decides" "$@"
