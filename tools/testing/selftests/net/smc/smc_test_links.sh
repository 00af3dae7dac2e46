#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Links that come and go under load.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

# add_link PORT PORT: each is "PNETID NETDEV NAMESPACE", and the second asks for
# the link. The keys of the connections' buffers travel in long SMC-Rv2 messages.
add_link()
{
	rewire 1
	load_start --conns 8 --size 64,4097 --count 2
	expect 2 groups "type=single .*$OURS"
	wait_for "the refused second link to go" has 2 links 'device=.*_[cs][01] '
	cable_add 1
	# shellcheck disable=SC2086 # it holds several words
	port_add_quietly $1
	# shellcheck disable=SC2086
	port_add $2
	wait_for_two_links
	load_finish local

	start_duplex
	expect 4 links 'device=.*_[cs][01] state=active conns=[1-9]'
	load_finish local
}

case_add_link_by_server() { add_link "SMCCLIENT c1 client" "SMCSERVER s1 server"; }
case_add_link_by_client() { add_link "SMCSERVER s1 server" "SMCCLIENT c1 client"; }

case_failover_client_port() { failover port_down client c0; }
case_failover_server_port() { failover port_down server s0; }

# Unlike a port that goes down, a device works on while SMC leaves it. The server
# then needs its port down, or the C layer would wait for rxe's endless retries.
remove_client_device()
{
	device_del c0
	ip -n server link set s0 down
}

case_failover_device_removed() { failover remove_client_device; }

# Only for a kernel that was booted with swiotlb=force, so it runs only when named.
case_bounced()
{
	rewire 2
	traffic --mode duplex --conns 4 --size 1,4097
	expect 2 groups "type=single .*$OURS"
}

run_cases "add_link_by_server add_link_by_client failover_client_port failover_server_port
	   failover_device_removed" "$@"
