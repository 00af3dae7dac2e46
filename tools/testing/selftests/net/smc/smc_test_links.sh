#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Links that come and go under load.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_local.sh
. "$here/lib_local.sh"

# Keeps RDMA WRITEs in flight both ways, on every connection.
start_duplex()
{
	load_start --mode duplex --conns 4 --size 1,4097,32769 --count 2
}

wait_for_two_links()
{
	wait_for "a second link" has 2 groups "type=symmetric .*$OURS"
	wait_for "both links to be active" has 4 links 'device=.*_[cs][01] state=active'
}

# With a second link, a long SMC-Rv2 message lists the keys of the buffers.
case_add_link()
{
	rewire 1
	load_start --conns 8 --size 64,4097 --count 2
	expect 2 groups "type=single .*$OURS"
	link_add 1
	wait_for_two_links
	load_finish local

	start_duplex
	expect 4 links 'device=.*_[cs][01] state=active conns=[1-9]'
	load_finish local
}

# failover COMMAND...: the command breaks the link c0-s0.
failover()
{
	rewire 2
	start_duplex
	wait_for_two_links
	expect 2 links 'device=.*_[cs]0 state=active conns=[1-9]'

	"$@"
	wait_for "the broken link to go" has 0 links 'device=.*_[cs]0 '
	wait_for "the connections to move" has 2 links 'device=.*_[cs]1 state=active conns=4'
	load_finish faulty
}

case_failover_port_down() { failover ip -n client link set c0 down; }
case_failover_client_device() { failover device_del c0 client; }
case_failover_server_device() { failover device_del s0 server; }

# Nothing reports this fault: the link fails when its retries run out.
case_failover_packet_loss()
{
	failover tc -n client qdisc add dev c0 root netem loss 100%
}

run_cases "add_link failover_port_down failover_client_device failover_server_device
	   failover_packet_loss" "$@"
