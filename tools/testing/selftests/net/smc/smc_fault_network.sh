#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A bad network under rxe. No connection may break. Needs tc and netem.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_local.sh
. "$here/lib_local.sh"
# shellcheck source=lib_faults.sh
. "$here/lib_faults.sh"

# netem OPTIONS...
netem()
{
	rewire 1
	traffic --size 1
	tc -n client qdisc add dev c0 root netem "$@"
	tc -n server qdisc add dev s0 root netem "$@"
	smc_traffic pair "$(server_addr)" --mode duplex --conns 4 --size 1,4097,32769 --count 3
	# Otherwise the packets went round it.
	tc -n client -s qdisc show dev c0 | grep -E 'Sent [0-9]{6}'
}

case_loss() { netem loss 2%; }
case_delay() { netem delay 5ms; }
case_duplication() { netem duplicate 10%; }
case_reordering() { netem delay 2ms reorder 10%; }

[ "$SMC_DEVICE" = rxe ] || skip_all "the test device sends no packets"
run_cases "loss delay duplication reordering" "$@"
