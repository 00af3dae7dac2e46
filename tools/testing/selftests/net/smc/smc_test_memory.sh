#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# When memory is short, connections use TCP and unused buffers are given back.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

pin_rmb_size

used()
{
	cat "$PARAMETERS/mem_used_kb"
}

# uses OPERATOR KIB
uses()
{
	test "$(used)" "$1" "$2"
}

expect_used()
{
	uses "$@" || die "SMC-R has $(used) KiB, which is not $*"
}

# meminfo NAME: in KiB.
meminfo()
{
	awk -v name="$1:" '$1 == name { print $2 }' /proc/meminfo
}

# crowd CONNECTIONS: opens and uses them, and sets $on_smcr and $on_tcp.
crowd()
{
	WAIT_SECONDS=600
	# shellcheck disable=SC2086 # the steps are words
	steps_start either "$1" open $ECHO stop >"$scratch/census"
	IFS='= ' read -r _ on_smcr _ on_tcp <"$scratch/census"
	echo "$on_smcr on SMC-R and $on_tcp on TCP, in $(used) KiB"
}

disperse()
{
	steps_finish
	wait_for "the connections to go" is_idle SMC
}

fresh_wiring()
{
	rewire 1
	wait_for "the last groups' memory to go" uses -eq 0
}

case_limit()
{
	fresh_wiring
	set_for_case $PARAMETERS/mem_limit_mb 8
	crowd $((25600 / $(pinned_kib 64)))
	expect_used -le 8192
	[ "$on_tcp" -gt 0 ] || die "none fell back"
	[ "$on_smcr" -gt $((8192 / $(pinned_kib 64))) ] || die "the buffers did not get smaller"
	disperse
	steps smcr 20 open
}

case_limit_zero()
{
	fresh_wiring
	set_for_case $PARAMETERS/mem_limit_mb 0
	steps either 1 c.linger:1 open c.fill c.close s.drain=whole,EOF
	expect 0 groups "$OURS"
}

case_huge_buffers()
{
	fresh_wiring
	set_for_case $PARAMETERS/mem_limit_mb 16
	smc_sysctl smcr_buf_type 1
	smc_sysctl rmem $((256 * MIB))
	smc_sysctl wmem $((256 * MIB))
	crowd 8
	expect_used -le 16384
	[ "$on_tcp" = 0 ] || die "the first connections left no room for others"
	disperse
}

case_unused_make_room()
{
	fresh_wiring
	crowd 32
	disperse
	set_for_case $PARAMETERS/mem_limit_mb $(($(used) / 1024))
	smc_sysctl rmem 16384
	smc_sysctl wmem 16384
	steps smcr 32 open
}

case_shrinker()
{
	fresh_wiring
	# shellcheck disable=SC2086 # the steps are words
	steps_start smcr 4 open c.send:1000 stop s.recv:1000 $ECHO
	steps smcr 64 open
	wait_for "the connections to go" has 2 groups "conns=4 .*$OURS"
	expect_used -eq $((GROUP_PAIR + 68 * $(pinned_kib 64)))
	echo 2 >/proc/sys/vm/drop_caches
	expect_used -lt $((GROUP_PAIR + 16 * $(pinned_kib 64)))
	steps_finish
	traffic --conns 8 --size 1,65537
}

# One idle connection keeps the groups, but not the others' buffers.
case_ended_groups()
{
	fresh_wiring
	steps_start smcr 1 open c.send:10 stop s.drain=whole,ECONNRESET
	idler=$stepper
	steps_start smcr 8 open stop
	steps smcr 8 open
	end_groups
	steps_finish
	wait_for "the buffers to go" uses -eq $((GROUP_PAIR + $(pinned_kib 64)))
	stepper=$idler
	steps_finish
}

# fill_memory KIB: with a file, until the case ends.
fill_memory()
{
	mkdir "$scratch/ballast"
	mount -t tmpfs -o size=100% none "$scratch/ballast"
	on_exit "umount $scratch/ballast; rmdir $scratch/ballast"
	dd if=/dev/zero of="$scratch/ballast/file" bs=1M count=$(($1 / 1024)) 2>/dev/null
}

# A program takes more memory than is free without the unused buffers.
case_pressure()
{
	fresh_wiring
	crowd 240
	disperse
	fill_memory $(($(meminfo MemAvailable) + 20 * 1024))
	expect_used -lt $((240 * $(pinned_kib 64)))
}

case_host_is_short()
{
	fresh_wiring
	fill_memory $(($(meminfo MemAvailable) - $(meminfo MemTotal) / 16 - 20 * 1024))
	crowd 600
	[ "$on_smcr" -gt 0 ] || die "none used SMC-R"
	[ "$on_tcp" -gt 0 ] || die "none fell back"
	disperse
}

case_cgroup_charged()
{
	fresh_wiring
	cgroup_add max
	cgroup_enter
	steps_start smcr 8 c.connect stop s.accept stop
	charge_becomes -eq $((16 * 64))
	steps_continue
	charge_becomes -eq $((16 * 64))
	disperse
	charge_becomes -eq 0
}

# accept_in_cgroup CARRIER STEP...: the listener and the clients were made outside it.
accept_in_cgroup()
{
	carrier=$1
	shift
	cgroup_add max
	steps_start "$carrier" 4 c.connect c.send:1000 stop s.accept "$@" stop
	echo "$stepper" >"$cgroup/cgroup.procs"
	steps_continue
}

case_cgroup_of_acceptor()
{
	fresh_wiring
	accept_in_cgroup smcr
	charge_becomes -eq $((4 * 64))
	disperse
	charge_becomes -eq 0
}

case_cgroup_after_fallback()
{
	fresh_wiring
	set_for_case $PARAMETERS/mem_limit_mb 0
	accept_in_cgroup either c.send:30000
	charge_becomes -ge $((4 * 30))
	disperse
	charge_becomes -eq 0
}

# crowd_in_cgroup CONNECTIONS KIB: their RMBs would not fit, and must take at most that.
crowd_in_cgroup()
{
	crowd "$1"
	[ "$on_tcp" -gt 0 ] || die "none fell back"
	[ "$on_smcr" -gt $(($2 / 128)) ] || die "the RMBs did not get smaller"
	charge_becomes -le "$2"
	disperse
	grep -qx 'oom 0' "$cgroups/smc/memory.events" || die "the cgroup ran out of memory"
	steps smcr 2 open
}

case_cgroup_share()
{
	fresh_wiring
	cgroup_add 24M
	cgroup_enter
	crowd_in_cgroup 200 $((24 * 1024 / 8))
}

case_cgroup_nearly_full()
{
	fresh_wiring
	cgroup_add 64M
	cgroup_enter
	fill_memory $((54 * 1024))
	crowd_in_cgroup 100 $((10 * 1024 / 8))
}

case_ten_thousand()
{
	fresh_wiring
	crowd 10000
	[ "$on_tcp" = 0 ] || die "the default limit is too low for this machine's memory"
	disperse
}

# Name the others to run them: two fill the machine's memory, and one needs 4 GiB.
run_cases "limit limit_zero huge_buffers unused_make_room shrinker ended_groups
	   cgroup_charged cgroup_of_acceptor cgroup_after_fallback cgroup_share
	   cgroup_nearly_full" "$@"
