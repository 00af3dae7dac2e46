#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# smc-wr's drain and setup --undo must leave open connections whole.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"
# shellcheck source=lib_tool.sh
. "$here/lib_tool.sh"

RECORD=/run/smc-wr/setup.json

# The test device also speaks RoCEv1, which a missing EID would not stop.
case_drain()
{
	rewire 2
	echo_server
	hold 4
	wait_for_two_links
	for side in server client; do
		unprivileged 4 $side drain
		tool 1 $side drain --wait 0
		said "by .0, .1 use TCP" "smc_steps .* SMC-R" "still open or closing: 4 SMC-R conn"
		connects tcp
		tool 1 $side doctor
		said "is drained"
		never_said "its pnetid is"
		follow $side
		connects smc
	done
	tool 0 client drain --cancel
	said "nothing is drained"

	start waiter waiting ip netns exec client smc-wr drain --wait 600
	tool 0 client drain --cancel
	ended 1 waiter "$pid"
	said "cancelled"

	# Those that are open still fail over.
	start waiter waiting ip netns exec client smc-wr drain --wait 600
	waiter_pid=$pid
	log_expected="_[cs]0.*taking the link down|$PEER_WENT_FIRST"
	break_link ip -n client link set c0 down
	release
	ended 0 waiter "$waiter_pid"
	said "no SMC-R connection is open"
}

case_closed_sockets()
{
	rewire 1
	steps_start smcr 2 open c.fill c.close stop s.drain=whole,EOF
	tool 1 client drain --wait 0
	[ "$(grep -c " $SUBNET.1:[0-9]*  $(server_addr):[0-9]*  closing " "$scratch/said")" = 2 ] ||
		die "drain did not name both: $(cat "$scratch/said")"
	said "still open or closing: 2 SMC-R connections"
	unprivileged 0 client "conns --mode closing --json"
	said '"mode":"closing"' '"device":"[a-z]*_c0"'
	tool 0 server conns
	never_said closing
	steps_finish
	tool 0 client drain --wait 60
	tool 0 client conns
	never_said closing
	tool 0 client drain --cancel
}

has_rxe()
{
	[ -e /sys/class/infiniband/rxe_c0 ]
}

case_undo_waits()
{
	set_up_soft_roce
	hold 2
	tool 0 client setup --undo --dry-run
	said "would first have to drain 2 SMC-R connections" "would remove the Soft-RoCE"
	connects smc
	tool 1 client setup --undo
	said "smc_steps .* rxe_c0 port 1" "nothing is removed"
	connects tcp
	tool 0 client setup
	said "may use SMC-R again" "nothing to change"
	connects smc

	start waiter waiting ip netns exec client smc-wr setup --undo --wait 600
	waiter_pid=$pid
	has_rxe
	release
	said "2 of 2 connections used SMC-R"
	ended 0 waiter "$waiter_pid"
	said "removed the pnetid .* for c0$" "removed the Soft-RoCE device rxe_c0"
	! has_rxe || die "the device has stayed"
	# Neither its own pnetid nor the drain's is left.
	ip netns exec client smc_ctl pnet add FREE eth c0
}

case_undo_forced()
{
	set_up_soft_roce
	hold 1
	tool 2 client setup --force
	log_expected="rxe_[cs]0.*(taking the link down|not flushed)"
	tool 0 client setup --undo --force --wait 0
	said "as forced" "removed the Soft-RoCE device rxe_c0"
	! has_rxe || die "the device has stayed"
}

# What release 0.1.0 did and wrote for: setup --soft-roce --eid old --pnetid left c0
case_released_record()
{
	wire_bare
	smc_ctl eid add OLD
	ip netns exec client rdma link add rxe_c0 type rxe netdev c0
	smc_ctl pnet add LEFT ib rxe_c0
	ip netns exec client smc_ctl pnet add LEFT eth c0
	id=$(stat -L -c %i /var/run/netns/client)
	mkdir -p "${RECORD%/*}"
	printf '[[%s,["eid","OLD"]],[%s,["rxe",%s,%s]],[%s,["port","LEFT",%s,1]],%s]' \
		"$id" "$id" "[114,120,101,95,99,48]" "[99,48]" "$id" "[114,120,101,95,99,48]" \
		"[$id,[\"netdev\",\"LEFT\",[99,48]]]" >$RECORD
	tool 0 client setup --undo
	said "removed the EID OLD" "removed the Soft-RoCE device rxe_c0 on c0" \
		"removed the pnetid LEFT for c0" "removed the pnetid LEFT for rxe_c0 port 1"
	[ "$(cat $RECORD)" = "[]" ] || die "the record still has $(cat $RECORD)"
	tool 1 client doctor
	said "no EID" "c0 has no RoCE port"
}

run_device_cases "drain closed_sockets undo_waits undo_forced released_record" "$@"
