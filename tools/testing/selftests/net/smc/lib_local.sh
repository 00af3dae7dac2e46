# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# For the tests that have both ends on this machine.

# shellcheck source=lib_test.sh
. "${here:?}/lib_test.sh"

# Matches the link groups of the wiring.
OURS='pnetid=SMC\(CLIENT\|SERVER\)'

# What one end may log when both ends of a link are taken down in turn.
PEER_WENT_FIRST='transport retry counter exceeded|taking the link down: no send completed'

PARAMETERS=/sys/module/smc/parameters
SHARED_RECEIVES=$PARAMETERS/shared_recv_buffers
# In KiB, with both ends on this machine.
# shellcheck disable=SC2034 # the tests use it
GROUP_PAIR=2048

links_at_start=$(wired_links)
rmb_size=

# pinned_kib BUFFER_KIB: what both ends of a connection add to mem_used_kb. The Rust
# layer's send buffers are not among that.
pinned_kib()
{
	[ "${layer:?}" = rust ] && echo $((2 * $1)) || echo $((4 * $1))
}

# Long enough for the Rust layer to give up an idle connection's send buffer.
go_idle()
{
	[ "${layer:?}" = c ] || sleep 4.5
}

# For tests that count on pinned_kib, or on where an RMB wraps. It acts at each rewire.
pin_rmb_size()
{
	rmb_size=$((64 * KIB))
}

# count_of groups|links PATTERN: how many of smc_ctl's lines match.
count_of()
{
	smc_ctl "$1" | grep -c -e "$2"
}

# has N groups|links PATTERN
has()
{
	[ "$(count_of "$2" "$3")" = "$1" ]
}

expect()
{
	has "$@" || die "expected $1 $2 with '$3' among: $(smc_ctl "$2")"
}

unwire()
{
	[ "${case_status:-}" != 0 ] || wait_for "the connections to close" is_idle SMC
	rewired=yes
	wire_down
	wait_for "the link groups to go" has 0 groups "$OURS"
	log_excuse "$PEER_WENT_FIRST"
}

# rewire 1|2: a wiring that has carried nothing, so new link groups and counters.
rewire()
{
	# The first case may find one.
	if [ -z "${case_status:-}${rewired:-}" ] && [ "$links_at_start" = "$1" ] &&
	   has 0 groups "$OURS"; then
		rewired=yes
	else
		unwire
		wire_up "$1"
	fi
	[ -z "$rmb_size" ] || smc_sysctl rmem "$rmb_size"
}

# For cases that can share a wiring with the one before, if that one passed.
wire_shared()
{
	[ "${case_status:-}" = 0 ] || rewire 1
}

# After RoCE has failed, both sides would keep to TCP for a while.
forget_peers()
{
	[ "${layer:?}" = rust ] || return 0
	in_ns client smc_ctl forget
	in_ns server smc_ctl forget
}

# smc_sysctl NAME VALUE, on both sides.
smc_sysctl()
{
	for ns in client server; do
		ip netns exec "$ns" sh -c "echo $2 >/proc/sys/net/smc/$1"
	done
}

# queue_depths N: of sends and receives, for new link groups.
queue_depths()
{
	smc_sysctl smcr_max_send_wr "$1"
	smc_sysctl smcr_max_recv_wr "$1"
}

# set_for_case FILE VALUE
set_for_case()
{
	on_exit "echo $(cat "$1") >$1"
	echo "$2" >"$1"
}

# share_receives N: for the links that this case makes.
share_receives()
{
	[ "${layer:?}" = rust ] || return 0
	set_for_case "$SHARED_RECEIVES" "$1"
}

case_teardown()
{
	unwire
	[ "$layer" = c ] || [ -z "$(gauges devices vectors)" ] ||
		die "the layer still has devices: $(smc_ctl wr devices)"
	[ "$links_at_start" = 0 ] || wire_up "$links_at_start"
}
