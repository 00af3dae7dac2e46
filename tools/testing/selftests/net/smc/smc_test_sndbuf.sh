#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The Rust layer's send buffer: how far it grows, who pays for it, and when it goes.
# A writer can be ahead of its reader by that buffer and the RMB's 64 KiB.
# shellcheck disable=SC2086 # the steps are words

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

pin_rmb_size

BATCH="c.send:3M s.send:3M s.recv:3M c.recv:3M"
FINISH="c.shut_wr s.drain=whole,EOF"

case_batch()
{
	rewire 1
	steps smcr 1 open $BATCH
}

# The client's group goes past half of the limit, and then a crowd takes the rest.
case_batch_at_memory_limit()
{
	rewire 1
	wait_for "the last groups' memory to go" grep -qx 0 $PARAMETERS/mem_used_kb
	set_for_case $PARAMETERS/mem_limit_mb 4
	steps_start smcr 1 open rmbs=16,64 $BATCH stop $BATCH
	writer=$stepper
	steps_start either 40 open stop >"$scratch/census"
	grep 'smcr=[1-9].* no_memory=[1-9]' "$scratch/census" || die "the limit is not reached"
	kill -CONT "$writer"
	reap "$writer"
	steps_finish
}

case_tcp_wmem()
{
	rewire 1
	ip netns exec client sysctl -qw net.ipv4.tcp_wmem="4096 16384 $MIB"
	steps smcr 1 open c.fill c.ahead:1024K-1088K $FINISH
}

# That is the default value.
case_chosen_by_sysctl()
{
	rewire 1
	smc_sysctl wmem $((64 * KIB))
	steps smcr 1 open c.fill c.ahead:64K-128K $FINISH
}

# The kernel doubles what it is given. A smaller buffer loses nothing.
case_changed_while_open()
{
	rewire 1
	steps smcr 1 open c.sndbuf:100K c.fill c.ahead:200K-264K c.poll=none \
		c.sndbuf:500K c.poll=OUT c.fill c.ahead:1000K-1064K \
		c.sndbuf:50K s.recv:800K pause:0.1 c.poll=none c.try_send=EAGAIN \
		s.recv:200K c.await:OUT c.fill c.ahead:100K-164K $FINISH
}

# A write that starts under the mark may add 32 KiB.
case_notsent_lowat()
{
	rewire 1
	steps smcr 1 open c.notsent_lowat:200K c.fill c.ahead:264K-296K $FINISH
}

tcp_pages()
{
	sed -n 's/^TCP:.* mem //p' /proc/net/sockstat
}

# expect_tcp_pages OPERATOR NUMBER
expect_tcp_pages()
{
	test "$(tcp_pages)" "$1" "$2" || die "TCP has $(tcp_pages) pages, which is not $*"
}

# Each CPU keeps up to 1 MiB of TCP's account to itself, so the total can start below 0.
most_hidden_pages()
{
	echo $(($(nproc) * 256))
}

# charged_until STEP...: the client's 3 MiB are on both accounts, until after those steps.
charged_until()
{
	rewire 1
	cgroup_add max
	cgroup_enter
	steps_start smcr 1 open stop c.send:3M stop "$@" stop
	charge_becomes -eq 128
	before=$(tcp_pages)
	steps_continue
	charge_becomes -ge $((128 + 3072))
	expect_tcp_pages -ge $((before + 768 - $(most_hidden_pages)))
	steps_continue
}

# The reader leaves some unread, which is kept for a failover at first.
case_idle()
{
	charged_until s.recv:3040K
	go_idle
	expect_tcp_pages -eq "$before"
	charge_becomes -eq 128
	steps_finish
}

case_reset()
{
	charged_until c.linger:0 c.close s.await:HUP s.close
	charge_becomes -eq 0
	expect_tcp_pages -le "$before"
	steps_finish
}

# With no memory to be had, a writer still gets on, a page at a time.
case_tcp_mem()
{
	rewire 1
	steps_start smcr 1 open stop c.fill c.ahead:64K-$((72 + 4 * $(most_hidden_pages)))K \
		s.recv:64K c.send:32K $FINISH
	set_for_case /proc/sys/net/ipv4/tcp_mem "0 0 1000000"
	steps_finish
}

# The send buffer leaves the program some of the limit.
case_cgroup_full()
{
	rewire 1
	cgroup_add 3M
	steps_start smcr 1 c.close stop c.renew open stop c.fill c.ahead:1M-3M $FINISH
	echo "$stepper" >"$cgroup/cgroup.procs"
	steps_continue
	steps_finish
	grep -qx 'oom_kill 0' "$cgroups/smc/memory.events" || die "the cgroup ran out of memory"
}

check_machine
[ "$layer" = rust ] || [ -n "${SMC_LAYER:-}" ] || skip_all "needs the Rust layer"
run_cases "batch batch_at_memory_limit tcp_wmem chosen_by_sysctl changed_while_open notsent_lowat
	   idle reset tcp_mem cgroup_full" "$@"
