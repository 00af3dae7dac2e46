#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What real drivers do wrong, or cannot give, on the profiles that copy them.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"

# wire PROFILE
wire()
{
	unwire
	SMC_DEVICE=$1
	wire_up 1
}

expect_no_inline()
{
	[ "$(device_counter c0 inline_requests)" = 0 ] || die "requests were inline"
}

case_bnxt_re_inline()
{
	wire bnxt_re
	traffic --size 1,44,4097
	expect_no_inline
}

# Each sender waits for completions that are there before it arms the CQ, and then
# for some that are not.
case_bnxt_re_arming()
{
	wire bnxt_re
	smc_sysctl smcr_max_send_wr 2
	traffic --mode upload --conns 4 --size 65537 --count 4
	interrupts=$(device_counter c0 interrupts)
	device_fault c0 delay 2000
	traffic --mode upload --conns 4 --size 65537 --count 4
	device_reached c0 interrupts $((interrupts + 1)) || die "no interrupt came"
}

# Closing a link on a shared ring would wait for an event that never comes.
case_irdma_shares_nothing()
{
	share_receives 16
	wire irdma
	traffic --size 1,44,4097
	expect_gauge devices shared-recv-buffers 0
	unwire
}

case_irdma_late_flush()
{
	unwire
	SMC_DEVICE=irdma
	failover port_down client c0
}

case_mlx4()
{
	share_receives 16
	wire mlx4
	traffic --size 1,44,4097
	expect_gauge devices shared-recv-buffers 16
	expect_no_inline
}

# New connections register their buffers while earlier messages wait for the peer.
case_mana_registers_apart()
{
	wire mana-rc
	load_start --conns 4 --size 64,4097
	device_fault s0 rnr 100
	wait_for "a message to wait" device_reached c0 rnr_naks 1
	smc_traffic pair "$(server_addr)" --port 7612 --conns 4 --size 1,4097
	load_finish local
}

case_smaller_queue()
{
	wire mlx5
	device_fault c0 deepest_queue 64
	traffic --mode duplex --conns 4 --size 1,65537
	device_reached c0 faults 1 || die "no queue was refused"
	[ "$(gauges links slots c0)" = 16 ] || die "the link is not a small one"
}

# Steering wants vectors 2 and 3 for the later links.
case_other_vector()
{
	wire mlx5
	smc_sysctl smcr_max_conns_per_lgr 16
	device_fault s0 vectors 2
	traffic --conns 64
	[ "$(gauges links vector s0 | sort | xargs)" = "0 0 1 1" ] ||
		die "the vectors are $(gauges links vector s0 | xargs)"
	expect_gauge links slots 64
}

# The first verb on a new device is for the shared ring.
case_no_shared_ring()
{
	share_receives 16
	wire mlx5
	device_fault c0 setup 1
	traffic
	device_reached c0 faults 1 || die "no verb failed"
	[ "$(gauges links recv-buffers c0)" != 0 ] || die "the link has no ring of its own"
}

run_device_cases "bnxt_re_inline bnxt_re_arming irdma_shares_nothing irdma_late_flush mlx4
		  mana_registers_apart smaller_queue other_vector no_shared_ring" "$@"
