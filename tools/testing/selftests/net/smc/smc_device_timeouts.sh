#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# When the Rust layer gives up a link whose sends do not complete, and when not.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"

# block CABLE...: no message gets through, and the devices retry for ever.
block()
{
	for cable in "$@"; do
		device_fault "c$cable" rnr 1000000000
		device_fault "s$cable" rnr 1000000000
	done
}

# pace MICROSECONDS CABLE...: ends a block too. An emulator then has less to do.
pace()
{
	delay=$1
	shift
	for cable in "$@"; do
		for end in c s; do
			device_fault "$end$cable" clear
			device_fault "$end$cable" delay "$delay"
		done
	done
}

unblock() { pace 20000 "$1"; }

two_paced_links()
{
	two_links_under_load
	pace 20000 0 1
}

link_names()
{
	smc_ctl links | sed -n 's/ conns=.*//p'
}

# outlast COMMAND...: the load and its links are the same afterwards.
outlast()
{
	links=$(link_names)
	"$@"
	load_finish local
	[ "$(link_names)" = "$links" ] || die "the links have changed: $(smc_ctl links)"
}

# outage SECONDS CABLE...: the cables come back one by one.
outage()
{
	seconds=$1
	shift
	block "$@"
	sleep "$seconds"
	[ "$(gauges links slots-in-use | sort -n | tail -n 1)" != 0 ] ||
		die "no send is held up"
	for cable in "$@"; do
		unblock "$cable"
		sleep 0.5
	done
}

# With its keep-alive off, the C layer outlasts any outage.
case_only_link()
{
	rewire 1
	smc_sysctl smcr_testlink_time 0
	load_start --conns 4 --stall 100
	outlast outage 40 0
}

# A spare that is as dead is no reason to leave.
case_both_links()
{
	two_paced_links
	outlast outage 14 0 1
}

case_failover_off()
{
	set_for_case $PARAMETERS/failover_timeout_ms 0
	two_paced_links
	outlast outage 8 0
}

case_short_outage_with_spare()
{
	two_paced_links
	outlast outage 0.4 0
}

case_failover_later()
{
	set_for_case $PARAMETERS/failover_timeout_ms 3000
	two_paced_links
	outlast outage 2 0
}

# Both ends find it out, and the first may tell the other.
time_out()
{
	doomed=$(links_on 0)
	block 0
	poll_until 8 has 0 links "$doomed" || die "the link is still there"
	[ "$(counter_total send_stalls)" != 0 ] || die "no stall was counted"
	unblock 0
}

time_out_beside_spare()
{
	pace 20000 0 1
	time_out
}

case_failover() { failover time_out_beside_spare; }

case_stall()
{
	set_for_case $PARAMETERS/stall_timeout_ms 2000
	log_expected="taking the link down: no send completed|$PEER_WENT_FIRST"
	rewire 1
	load_start --conns 4 2>"$scratch/complaints"
	time_out
	! load_stop || die "the load did not notice"
	grep -E 'reset by peer|connection abort' "$scratch/complaints"
}

crawl()
{
	pace 700000 0
	measure sleep 6
	# So some connection has had no turn in all that time.
	rose send_requests -lt 32
	sleep 4
	pace 0 0
}

# With two slots for 32 senders, a message waits several times the limits.
case_slow_progress()
{
	set_for_case $PARAMETERS/stall_timeout_ms 2000
	rewire 1
	smc_sysctl smcr_max_send_wr 2
	load_start --conns 32
	outlast crawl
	[ "$(counter_total slot_wait_us)" -gt 6000000 ] || die "the slots were not the cause"
}

case_bad_values()
{
	for setting in defer_usecs=10001 defer_usecs=-1 gather_usecs=10001 \
		       failover_timeout_ms=749 failover_timeout_ms=3s stall_timeout_ms=86400001; do
		file=$PARAMETERS/${setting%=*}
		before=$(cat "$file")
		! echo "${setting#*=}" 2>/dev/null >"$file" || die "$setting was accepted"
		[ "$(cat "$file")" = "$before" ] || die "$setting took effect"
		dmesg | tail -n 5 | grep -q "${setting%=*} must be 0, or from" ||
			die "the log does not give the range of ${setting%=*}"
	done
}

run_device_cases "only_link both_links failover_off short_outage_with_spare failover_later
		  failover stall slow_progress bad_values" "$@"
