#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What a real driver does and a software device does not. For hns_roce, on the
# model of its adapter.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

# The driver warns of this when it leaves an adapter that has been reset.
LOG_RESET='func clear'

# So that requests are always in flight, and the load leaves an emulated CPU some rest.
slow_links_under_load()
{
	two_links_under_load
	for port in c0 s0 c1 s1; do
		device_fault $port delay 500
	done
}

# reset_under_load NETDEV: nothing is lost, and the new device brings the spare link back.
reset_under_load()
{
	slow_links_under_load
	log_expected="${log_expected:+$log_expected|}$LOG_RESET|$PEER_WENT_FIRST"
	survivor=$(links_on 1)
	relink 0 hns_reset "$1"
	load_finish faulty
	expect 2 links "$survivor"

	# The new link carries traffic too.
	start_duplex
	expect 4 links 'device=.*_[cs][01] state=active conns=[1-9]'
	load_finish faulty
}

case_reset_client() { reset_under_load c0; }
case_reset_server() { reset_under_load s0; }

case_reset_shared_ring()
{
	share_receives 64
	# An adapter that was reset never says that a queue pair has left the ring.
	log_expected='_s0 .*not flushed after'
	reset_under_load s0
}

# With no spare, a connection meets an error, and the next one works.
case_reset_only_link()
{
	rewire 1
	doomed_load --mode duplex --conns 4 --size 4097
	log_expected="$log_expected|$LOG_RESET"
	device_fault c0 delay 500
	hns_reset s0
	! load_stop || die "the load outlived its only link"
	complaints_are "$MET_RESET"
	port_wait s0
	wait_for "the client's link to go" has 0 links 'device=.*_c0 '
	next_connection_works
}

# The driver flushes every request, and refuses more, before it says that it goes.
case_orderly_removal()
{
	slow_links_under_load
	log_expected="_s0.*$PEER_WENT_FIRST"
	break_link device_del c0
	load_finish faulty
}

# The driver takes 512 pages for a region.
case_large_buffers()
{
	for type in 0 1; do
		rewire 1
		set_for_case /proc/sys/net/smc/smcr_buf_type $type
		smc_sysctl rmem $((4 * MIB))
		smc_sysctl wmem $((4 * MIB))
		load_start --mode duplex --size $((3 * MIB))
		read -r used_kb <"$PARAMETERS/mem_used_kb"
		[ "$used_kb" -ge $((GROUP_PAIR + $(pinned_kib 2048))) ] ||
			die "the buffers are smaller than the driver allows"
		load_finish local
	done
}

# context_byte OFFSET: its values in the adapters' contexts. Those of RC begin with 0.
context_byte()
{
	rdma -r -j resource show qp | grep -o '"data":\[0,[0-9,]*' | cut -d, -f$(($1 + 1)) |
		sort -u
}

# The driver gives the adapter the DSCP, and the service level in the high half of a byte.
case_marks()
{
	rewire 1
	on_exit "ip netns exec client smc-wr setup --undo"
	ip netns exec client smc-wr setup --traffic-class 104 --service-level 3 c0
	traffic --size 64
	[ "$(context_byte 21) $(context_byte 26)" = "26 48" ] ||
		die "the links are not marked: $(rdma -r -j resource show qp)"
	ip netns exec client smc-wr setup --undo
	[ "$(cat "$PARAMETERS/traffic_class" "$PARAMETERS/service_level" | xargs)" = "0 0" ] ||
		die "the marks outlive --undo"
}

[ "$SMC_DEVICE" = hns_roce ] || skip_all "needs SMC_DEVICE=hns_roce"
run_cases "reset_client reset_server reset_shared_ring reset_only_link orderly_removal
	   large_buffers marks" "$@"
