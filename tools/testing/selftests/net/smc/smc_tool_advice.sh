#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Provokes each cause of a fallback that one kernel can. smc-wr must name it, and
# its remedy must work: a command is run as printed.
# shellcheck disable=SC2086 # the programs are words

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"
# shellcheck source=lib_tool.sh
. "$here/lib_tool.sh"

IPV6_NET=2001:db8:

# diagnose STATUS NAMESPACE [ADDRESS]: doctor, while a connection to there is open.
diagnose()
{
	hold 1 "${3:-}"
	tool "$1" "$2" doctor
	mv "$scratch/said" "$scratch/doctor"
	release
	said "0 of 1 connection used SMC-R, and 1 fell"
	mv "$scratch/doctor" "$scratch/said"
}

# Soft-RoCE has no RoCEv1 to hide a missing EID behind.
case_first_steps()
{
	wire_bare
	undo_on_exit client
	undo_on_exit server
	start server ready ip netns exec server $SERVE
	connects tcp
	said "did not offer SMC.*(0x03010000)" "mend: start the other end with: smc-wr run -- PROGRAM"
	kill "$pid"
	ended 143 server "$pid"
	echo_server

	connects tcp
	said "as client: .*(0x03030000)" "cause: c0 has no RoCE port"
	follow client
	diagnose 0 client
	said "the peer: .*(0x03030002)"
	never_said "mend: .*--eid"
	said "mend: run on the peer: smc-wr doctor$"
	tool 1 server doctor
	follow server
	connects smc

	smc_ctl eid del SMC-WR
	connects tcp
	said "cause: this host has no EID"
	follow client "run on both hosts, with one name: "
	connects smc

	for side in client:c0:1 server:s0:2; do
		netdev=${side#*:}
		ip netns exec "${side%%:*}" sh -ec "
			echo 0 >/proc/sys/net/ipv6/conf/${netdev%:*}/disable_ipv6
			ip addr add $IPV6_NET:${side##*:}/64 dev ${netdev%:*} nodad"
	done
	diagnose 0 client "$IPV6_NET:2"
	said "with \[$IPV6_NET:2\]:$ECHO_PORT" "cause: the connection is IPv6" \
		"mend: connect to the server's IPv4 address"
	never_said "mend: .*setup"
	connects tcp "$IPV6_NET:2"
	said "IPv6" "mend: .*smc-wr doctor ADDRESS"
	never_said "mend: .*setup"
	tool 1 client doctor "$IPV6_NET:2"
	said "cause: the connection is IPv6"
	tool 0 client doctor "$(server_addr)"
	said "^ok .*route to $(server_addr)"
	connects smc "::ffff:$(server_addr)"
}

case_loopback()
{
	rewire 1
	start server ready ip netns exec client smc-wr run --exec -- $SERVE
	for address in 127.0.0.1 "$SUBNET.1"; do
		diagnose 0 client "$address"
		said "cause: $address is reached over loopback"
		never_said "mend: .*setup\|mend: .*on the peer"
	done
	connects tcp 127.0.0.1
	said loopback
	never_said "mend: .*setup"
	tool 1 client doctor 198.51.100.1
	said "there is no route"
}

case_fast_open()
{
	rewire 1
	echo_server
	tool 1 client run --strict -- \
		smc_steps tcp "c@$(server_addr):$ECHO_PORT" 1 fast_open call close
	said "(0x03060000)" "mend: turn TCP Fast Open off"
	connects smc
}

case_subnets()
{
	rewire 1
	undo_on_exit client
	echo_server
	smc_ctl eid del "$EID"
	ip -n client addr del "$SUBNET.1/24" dev c0
	ip -n client addr add "$SUBNET.1/25" dev c0
	diagnose 0 client
	said "the peer: .*(0x03070000)"
	follow client "run on both hosts, with one name: "
	connects smc
}

case_uneven_routes()
{
	rewire 1
	echo_server
	ip -n client addr add "$SUBNET.9/24" dev c0
	ip -n server route add "$SUBNET.1" via "$SUBNET.9"
	connects tcp
	said "(0x030f0000)" "mend: route .* alike both ways"
	ip -n server route del "$SUBNET.1"
	connects smc
}

case_roce_is_blocked()
{
	rewire 1
	echo_server
	log_expected="taking the link down"
	device_fault c0 lose
	diagnose 0 client
	said "(0x02010000)" "mend: let UDP port 4791 through"
	device_fault c0 clear
	forget_peers
	connects smc
}

case_memory_limit()
{
	limit=/sys/module/smc/parameters/mem_limit_mb
	rewire 1
	echo_server
	on_exit "echo $(cat $limit) >$limit"
	echo 1 >$limit
	connects tcp
	said "(0x01010000)" "cause: SMC-R has reached the host's limit of 1 MiB"
	follow client
	connects smc
}

# Each verb of a first connection fails in turn, up to the queue pair's start.
case_device_refuses()
{
	log_expected="test_c0|failed"
	for verb in $(seq 20); do
		if ! grep -qs "1 fell back" "$scratch/said"; then
			stop_background
			rewire 1
			echo_server
		fi
		device_fault c0 setup "$verb"
		exits 0 ip netns exec client smc-wr run -- $ONCE
		# The link can do without some.
		grep -q "1 fell back" "$scratch/said" || continue
		said "(0x01010000)\|(0x09990002)" "mend: connect again"
		! grep -q 0x09990002 "$scratch/said" || break
	done
	said 0x09990002
	connects smc
}

case_blames_only_the_guilty()
{
	rewire 1
	exits 0 smc-wr run -- smc_ctl devices
	said "^smc-wr: saw no connection$"
	for option in -- --exec; do
		exits 0 smc-wr run $option busybox true
		said "'busybox' is statically linked"
	done
	cp "$(command -v smc_ctl)" "$scratch/other"
	chown nobody "$scratch/other"
	chmod u+s "$scratch/other"
	exits 0 smc-wr run -- "$scratch/other" devices
	said "is set-user-ID"
}

case_counts_after_sigterm()
{
	rewire 1
	echo_server
	hold 3
	kill "$holder_pid"
	ended 143 holder "$holder_pid"
	said "3 of 3 connections used SMC-R, and 0 fell"
	never_said "unknown\|saw no"
	tool 0 server drain
	hold 2
	kill "$holder_pid"
	ended 143 holder "$holder_pid"
	said "0 of 2 connections used SMC-R, and 2 fell" "the other end declined"
}

run_device_cases "first_steps loopback fast_open subnets uneven_routes roce_is_blocked
	memory_limit device_refuses blames_only_the_guilty counts_after_sigterm" "$@"
