#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Devices, link groups and namespaces that go while they are in use.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

# A new rxe has the old one's QP numbers, so the client's link must go first.
server_device_back()
{
	ip -n client link set c0 down
	wait_for "the client's link to go" has 0 links 'device=.*_c0 '
	ip -n client link set c0 up
	device_add s0 server
	port_wait c0
	port_wait s0
}

case_both_devices()
{
	rewire 2
	doomed_load --mode duplex --conns 4 --size 1,4097,32769
	wait_for_two_links
	device_del s0
	dawdle 300
	device_del s1
	load_outcome
	rewire 1
	next_connection_works
}

case_device_loop()
{
	rewire 1
	for _ in 1 2 3; do
		doomed_load --conns 2
		dawdle 100
		device_del s0
		load_outcome
		server_device_back
	done
	next_connection_works
}

case_groups_terminated()
{
	rewire 1
	for _ in 1 2 3; do
		doomed_load --mode duplex --conns 2 --size 4097
		dawdle 100
		flap 0
		load_outcome
	done
	next_connection_works
}

case_receive_flood()
{
	rewire 1
	doomed_load --mode upload --conns 32 --size 64
	dawdle 300
	device_del s0
	load_outcome
	server_device_back
	next_connection_works
}

# The sockets keep the namespace, so take its net device as its end would.
case_namespace()
{
	rewire 1
	doomed_load --mode duplex --conns 4 --size 4097
	# The RDMA core says so of an rxe whose net device has gone, and hns of itself.
	log_expected="$log_expected|ib_query_port failed|hns_[cs]0: failed to get speed"
	ip -n server link del s0
	ip netns del server
	load_outcome
	# The kernel removes both RDMA devices in the background.
	for port in c0 s0; do
		wait_for "the device of $port to go" device_is_gone "$port"
	done
	rewire 1
	next_connection_works
}

run_cases "both_devices device_loop groups_terminated receive_flood namespace" "$@"
