#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Queue depths and buffer types, which a link group takes on when it is made.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

mixed_load()
{
	traffic --conns "$1" --size 1,64,4097 --count "$(scaled 8)"
	traffic --conns 2 --mode duplex --size "$(scaled "$MIB")"
}

# check_depths SENDS RECEIVES CONNECTIONS
check_depths()
{
	# No group yet, so the one that carries the load is made with these depths.
	expect 0 groups "$OURS"
	mixed_load "$3"
	expect 2 groups "$OURS"
	expect_gauge links slots "$1"
	expect_gauge links recv-buffers-max "$2"
}

# with_depth DEPTH CONNECTIONS
with_depth()
{
	rewire 1
	queue_depths "$1"
	check_depths "$1" "$1" "$2"
}

case_depth_2() { with_depth 2 8; }
case_depth_2048() { with_depth 2048 32; }

# The Rust layer raises a depth that nobody chose.
case_depth_default()
{
	# With one segment, each receive needs room for a long message of its own.
	receives=255
	[ "$SMC_DEVICE:$SMC_VERSION" != one-sge:2 ] || receives=48
	rewire 1
	check_depths 64 "$receives" 32
}

# A choice holds even if it is the default's value.
case_depth_default_chosen()
{
	rewire 1
	smc_sysctl smcr_max_send_wr 16
	smc_sysctl smcr_max_recv_wr 48
	check_depths 16 48 32
}

# The send buffers need registering too, and RDMA WRITEs use their keys.
case_virtual_buffers()
{
	rewire 1
	# Unlike the depths, this comes from the RDMA device's namespace: ours.
	set_for_case /proc/sys/net/smc/smcr_buf_type 1

	traffic --size "$EDGE_SIZES"
	mixed_load 8
	expect 2 groups "buffers=virtual $OURS"
}

run_cases "depth_2 depth_default depth_default_chosen depth_2048 virtual_buffers" "$@"
