#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Allocations that fail while a device and a link are set up. Needs CONFIG_FAILSLAB.
# rxe will not do, because its own vmalloc() warns when it fails.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"

FAILSLAB=/sys/kernel/debug/failslab

# fail_nth N: fails itself if a first contact makes fewer allocations.
fail_nth()
{
	has 0 groups "$OURS" || flap 0
	may_not_connect --fail-nth "$1"
	grep -q 'an allocation failed' "$scratch/complaints"
}

is_set_up()
{
	[ -n "$(gauges devices steering c0)" ]
}

# each_allocation DEPTH STEP: STEP is an expression of nth, for the next to fail.
each_allocation()
{
	log_expected="$LOG_FAULTY|err = -12"
	on_exit "echo $(cat $FAILSLAB/verbose) >$FAILSLAB/verbose"
	on_exit "echo $(cat $FAILSLAB/ignore-gfp-wait) >$FAILSLAB/ignore-gfp-wait"
	echo 0 >$FAILSLAB/verbose
	echo N >$FAILSLAB/ignore-gfp-wait
	rewire 1
	queue_depths "$1"

	# The device is set up once, and the link's allocations come earlier after that.
	nth=1
	while [ "$layer" = rust ] && ! is_set_up && fail_nth $nth; do
		nth=$((nth + 1))
	done
	nth=1
	while fail_nth $nth; do
		nth=$(($2))
	done
	echo "a first contact makes fewer than $nth allocations"
	[ $nth -gt $((10 + 2 * $1)) ] || [ "$layer" = c ] || die "the link's own were not reached"
	next_connection_works
}

case_depth_2() { each_allocation 2 'nth + 1'; }
# Thousands of these are one slot or receive buffer after another.
case_depth_2048() { each_allocation 2048 'nth + 1 + nth / 2'; }

[ -d $FAILSLAB ] || mount -t debugfs none /sys/kernel/debug 2>/dev/null
[ -d $FAILSLAB ] || skip_all "needs CONFIG_FAILSLAB and CONFIG_FAULT_INJECTION_DEBUG_FS"
run_device_cases "depth_2 depth_2048" "$@"
