#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The Rust layer's shared receive ring. The C layer runs the same loads without.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

# Three link groups, whose links have no buffers of their own.
case_groups()
{
	rewire 1
	share_receives 32
	smc_sysctl smcr_max_conns_per_lgr 16
	traffic --conns 40 --size 1,4097 --count "$(scaled 4)"
	expect 6 groups "$OURS"
	expect_gauge devices shared-recv-buffers 32
	expect_gauge links recv-buffers 0
}

case_chosen_depth()
{
	rewire 1
	share_receives 32
	smc_sysctl smcr_max_recv_wr 20
	traffic
	expect_gauge links recv-buffers 20
}

# The second link's keys travel in long messages, and the first one is drained.
case_failover()
{
	share_receives 16
	failover port_down client c0
	expect_gauge devices shared-recv-buffers 16
}

case_bad_sizes()
{
	[ "$layer" = rust ] || { [ ! -e "$SHARED_RECEIVES" ]; return; }
	for size in 15 16385 -1 many; do
		! share_receives "$size" 2>/dev/null || die "$size was accepted"
	done
	[ "$(cat "$SHARED_RECEIVES")" = 0 ] || die "a refused size took effect"
}

run_cases "groups chosen_depth failover bad_sizes" "$@"
