# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# shellcheck disable=SC2034 # the tests use the constants
# For the tests that need the test device's profiles or faults, in place of lib_cases.sh.

: "${SMC_DEVICE:=mlx5}"

# shellcheck source=lib_cases.sh
. "${here:?}/lib_cases.sh"

pin_rmb_size

# Of enum ib_wc_status.
LOC_PROT_ERR=4
GENERAL_ERR=21
# Reasons for TCP.
NO_ANSWER=0x02050000
PEER_DECLINED=0x05000000

# run_device_cases "ALL NAMES" [CHOSEN NAMES...]
run_device_cases()
{
	[ "$DEVICE_MODULE" = ib_test ] || skip_all "needs a profile of the test device"
	check_machine
	# The C layer admits every device, and hangs on some of these faults.
	[ "$layer" = rust ] || [ -n "${SMC_LAYER:-}" ] ||
		skip_all "needs the Rust layer, or SMC_LAYER=c"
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

# strike COMMAND...: sets a fault on c0, and waits until it has struck.
strike()
{
	struck=$(device_counter c0 faults)
	device_fault c0 "$@"
	wait_for "'$*' to strike" device_reached c0 faults $((struck + 1))
}

has_waited()
{
	[ "$(counter_total slot_waits)" != 0 ]
}

# On a new wiring, traffic that has to wait for slots. For the Rust layer.
crowded_traffic()
{
	smc_sysctl smcr_max_send_wr 2
	device_fault c0 delay 2000
	load_start --conns 8 --size 1,4097
	wait_for "a wait for a slot" has_waited
	load_finish local
	device_fault c0 clear
	# The deletion of their keys is the last that the link carries.
	buffers_return 0
}

# slow_tcp NAMESPACE NETDEV DELAY: the test device sends no packets, so only CLC waits.
slow_tcp()
{
	tc -n "$1" qdisc replace dev "$2" root netem delay "$3" limit 100000
}

# has_buffers N: one pair of groups holds those of N connections, once it has given back
# the unused ones. A buffer whose key the peer may still have is not unused.
has_buffers()
{
	echo 2 >/proc/sys/vm/drop_caches
	read -r used_kb <"$PARAMETERS/mem_used_kb"
	[ "$used_kb" = $((GROUP_PAIR + $1 * $(pinned_kib 64))) ]
}

# buffers_return N [SECONDS]
buffers_return()
{
	(POLL_SECONDS=0.5 && poll_until "${2:-15}" has_buffers "$1") ||
		die "SMC-R has $(cat "$PARAMETERS/mem_used_kb") KiB for $1 connections"
}

# fail_link 0|1, and see it come back.
fail_link()
{
	relink "$1" fail_and_clear "$1"
}

fail_and_clear()
{
	device_fault "c$1" qp_fatal
	device_fault "c$1" clear
}

# measure COMMAND...: for rise.
measure()
{
	counters_of devices s0 >"${scratch:?}/before"
	"$@"
}

# rise NAME: of the server's counter, since measure.
rise()
{
	echo $(($(gauges devices "$1" s0) - $(sed -n "s/^$1 //p" "$scratch/before")))
}

# rose NAME OPERATOR NUMBER
rose()
{
	test "$(rise "$1")" "$2" "$3" || die "$1 rose by $(rise "$1"), which is not $2 $3"
}

# Echoes on 32 connections, of which each end answers one before it reads the next.
answering_crowd()
{
	smc_traffic pair "$(server_addr)" --mode shape --conns 32 --reply 64 --warmup 0.01 \
		--seconds 0.05
}
