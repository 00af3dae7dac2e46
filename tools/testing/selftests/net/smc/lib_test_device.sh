# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# For the tests that need the test device's profiles or faults.

: "${SMC_DEVICE:=mlx5}"

# shellcheck source=lib_local.sh
. "${here:?}/lib_local.sh"

# run_device_cases "ALL NAMES" [CHOSEN NAMES...]
run_device_cases()
{
	[ "$SMC_DEVICE" != rxe ] || skip_all "needs a profile of the test device"
	check_machine
	# The C layer admits every device, and hangs on some of these faults.
	[ "$layer" = rust ] || skip_all "needs the Rust layer"
	[ -d "$TEST_DEVICE_DIR" ] || mount -t debugfs none /sys/kernel/debug
	run_cases "$@"
}

# device_counter NETDEV NAME
device_counter()
{
	sed -n "s/^$2 //p" "$TEST_DEVICE_DIR/$(device_name "$1")/counters"
}

# device_reached NETDEV NAME VALUE
device_reached()
{
	[ "$(device_counter "$1" "$2")" -ge "$3" ]
}
