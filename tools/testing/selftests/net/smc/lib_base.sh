# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# What every script here needs. The caller sets $here to this directory.

PATH=${here:?}:$PATH

# Generous, because a wait ends as soon as its condition holds.
WAIT_SECONDS=60
POLL_SECONDS=0.05

die()
{
	echo "${0##*/}: $*" >&2
	exit 1
}

# Sets $now to the seconds since boot.
read_clock()
{
	IFS=. read -r now _ </proc/uptime
}

# poll_until SECONDS COMMAND...
poll_until()
{
	read_clock
	poll_deadline=$((now + $1))
	shift
	until "$@"; do
		read_clock
		[ "$now" -lt "$poll_deadline" ] || return 1
		sleep "$POLL_SECONDS"
	done
}

# wait_for WHAT COMMAND...
wait_for()
{
	wait_what=$1
	shift
	poll_until "$WAIT_SECONDS" "$@" || die "waited $WAIT_SECONDS s for $wait_what"
}

SHORT_CONNS=/sys/module/smc/parameters/short_conns_on_tcp

# short_conns_on_tcp 0|1: only the Rust layer makes that choice.
short_conns_on_tcp()
{
	[ ! -e $SHORT_CONNS ] || echo "$1" >$SHORT_CONNS
}

# Prints "c" or "rust", by a function that only that layer has.
loaded_layer()
{
	[ -d /sys/module/smc ] || die "the smc module is not loaded"
	case $(grep -F '[smc]' /proc/kallsyms |
	       grep -oE ' smc_wr_(tx_tasklet_fn|rs_admit)[[:space:]]' | tr -d ' \t\n') in
	smc_wr_tx_tasklet_fn) echo c ;;
	smc_wr_rs_admit) echo rust ;;
	*) die "/proc/kallsyms does not show exactly one work-request layer" ;;
	esac
}
