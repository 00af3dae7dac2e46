# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# Checks the Rust layer's counters. The C layer has none.

# counter_total NAME...: their sum over every device.
counter_total()
{
	smc_ctl wr devices | tr ' ' '\n' | awk -F = -v names=" $* " '
		index(names, " " $1 " ") { sum += $2 }
		END { print sum + 0 }'
}

counters_mark()
{
	[ "${layer:?}" = rust ] || return 0
	counters_before=$(smc_ctl wr devices)
}

# Fails unless the counters hold together, and leaves why in $counters_verdict.
counters_agree()
{
	counters_verdict=$({ echo "$counters_before"; echo now; smc_ctl wr devices; } |
			   awk -v scope="$1" -f "${here:?}/counters.awk")
}

# counters_check local|peer|faulty: see counters.awk. The last messages of a
# close may be under way, so this waits for the counters to agree.
counters_check()
{
	[ "$layer" = rust ] && ! is_smcd || return 0
	poll_until 10 counters_agree "$1" || die "wrong counters: $counters_verdict"
}

# gauges devices|links NAME [NETDEV]: its value for each of those, of the wiring's devices.
gauges()
{
	smc_ctl wr "$1" | sed -n "/^[^ ]*_${3:-[cs][01]} /s/.* $2=\([^ ]*\).*/\1/p"
}

# expect_gauge devices|links NAME VALUE
expect_gauge()
{
	[ "$layer" = c ] || [ "$(gauges "$1" "$2" | sort -u)" = "$3" ] ||
		die "$2 is not $3, but $(gauges "$1" "$2" | xargs)"
}

# counters_of devices|links NETDEV: their counters alone, as "name value" lines.
counters_of()
{
	smc_ctl wr "$1" | sed -n "/^[^ ]*_$2 /s/.* send_requests=/send_requests=/p" | tr ' =' '\n '
}
