# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # the libraries and the tests share variables
# What a case sets up when both ends are on this machine: a wiring, settings, a
# memory cgroup, another network, or the module anew.

# Matches the link groups of the wiring.
OURS='pnetid=SMC\(CLIENT\|SERVER\)'

# What one end may log when both ends of a link are taken down in turn.
PEER_WENT_FIRST='transport retry counter exceeded|taking the link down: no send completed'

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

# --- The module

is_unused()
{
	[ "$(cat /sys/module/smc/refcnt)" = 0 ]
}

# reload "LINK NUMBERS": the module goes while it has devices and idle link
# groups, and comes back to devices that are already there.
reload()
{
	rmmod smc_diag
	wait_for "the sockets to release the module" is_unused
	rmmod smc
	[ ! -d /sys/module/smc ] || die "smc is still loaded"
	must_fail "no netlink family" smc_ctl wr devices
	log_excuse "$PEER_WENT_FIRST"

	load_modules
	short_conns_on_tcp 0
	version_select
	check_layer "${layer:?}"
	for link in $1; do
		port_name SMCCLIENT "c$link" client
		port_name SMCSERVER "s$link" server
		port_wait "c$link"
		port_wait "s$link"
	done
	expect 0 groups .
}

# --- Memory cgroups

# cgroup_add LIMIT: sets $cgroup to one whose parent has that limit.
cgroup_add()
{
	cgroups=$(mktemp -d)
	cgroup=$cgroups/smc/inner
	mount -t cgroup2 none "$cgroups"
	echo +memory >"$cgroups/cgroup.subtree_control"
	mkdir -p "$cgroup"
	on_exit "stop_background; rmdir $cgroup $cgroups/smc; umount $cgroups; rmdir $cgroups"
	echo +memory >"$cgroups/smc/cgroup.subtree_control"
	echo "$1" >"$cgroups/smc/memory.max"
}

# Moves this shell, and with it what it starts, until the case ends.
cgroup_enter()
{
	on_exit "echo 0 >$cgroups/cgroup.procs"
	echo 0 >"$cgroup/cgroup.procs"
}

# is_charged OPERATOR KIB
is_charged()
{
	test $(($(sed -n 's/^sock //p' "$cgroup/memory.stat") / 1024)) "$1" "$2"
}

charge_becomes()
{
	(POLL_SECONDS=0.5 && poll_until 10 is_charged "$@") ||
		die "the cgroup has $(grep '^sock ' "$cgroup/memory.stat") bytes, and not $* KiB"
}

# --- Other networks than a plain cable

OTHER_SUBNET=198.51.100

# both COMMAND: an "ip" command for each side, in which @ is its letter, c or s.
both()
{
	echo "$1" | tr @ c | ip -n client -batch -
	echo "$1" | tr @ s | ip -n server -batch -
}

# Two namespaces with nothing in them.
wire_nothing()
{
	unwire
	version_select
	namespace_add client
	namespace_add server
}

# has_gid NETDEV ADDRESS: its port has that IPv4 address.
has_gid()
{
	# shellcheck disable=SC2046,SC2183 # the bytes are words
	grep -qs "ffff:$(printf %02x%02x:%02x%02x $(echo "$2" | tr . ' '))" \
		"/sys/class/infiniband/$(device_name "$1")"/ports/1/gids/?
}

# address_add NAMESPACE NETDEV ADDRESS: on the first port, or on top of it.
address_add()
{
	ip -n "$1" addr add "$3/24" dev "$2"
	case $1 in
	server) wait_for "the GID of $3" has_gid s0 "$3" ;;
	*) wait_for "the GID of $3" has_gid c0 "$3" ;;
	esac
}

# Adds cv and sv on top of c0 and s0. From now on, the server's address is on that VLAN.
vlan_add()
{
	modprobe 8021q
	both "link add @v link @0 up type vlan id 300"
	SUBNET=$OTHER_SUBNET
	address_add client cv "$SUBNET.1"
	address_add server sv "$(server_addr)"
}

# bond_add BOND PORT PORT: on each side, as in "bond_add 0 a b" for c0 over ca and cb.
bond_add()
{
	modprobe bonding max_bonds=0
	for end in "$2" "$3"; do
		ip -n client link add "c$end" type veth peer name "s$end" netns server
	done
	both "link add @$1 mtu $MTU type bond mode active-backup miimon 100
	      link set @$2 master @$1
	      link set @$3 master @$1
	      link set @$1 up"
	ip -n client addr add "$SUBNET.1/24" dev "c$1"
	ip -n server addr add "$(server_addr)/24" dev "s$1"
}

# c0 and s0 are bonds, each with one RDMA device.
wire_bonds()
{
	wire_nothing
	bond_add 0 a b
	# Only rxe learns of a bond's carrier later.
	if [ "$SMC_DEVICE" != rxe ]; then
		wait_for "the carrier of c0" in_ns client grep -qx up /sys/class/net/c0/operstate
		wait_for "the carrier of s0" in_ns server grep -qx up /sys/class/net/s0/operstate
	fi
	port_add SMCCLIENT c0 client
	port_add SMCSERVER s0 server
}

# The ports of the bonds cb and sb have an RDMA device each.
wire_bonded_devices()
{
	wire_nothing
	bond_add b 0 1
	for port in 0 1; do
		port_add SMCCLIENT c$port client
		port_add SMCSERVER s$port server
	done
}

# wire_router MTU: c0 and s0 have the usual one, and the middle of the path has that.
#
#   c0 ---- r0 (router) r1 ---- r2 (router2) r3 ---- s0
wire_router()
{
	wire_nothing
	for ns in router router2; do
		ip netns add $ns
		on_exit "ip netns del $ns"
		ip netns exec $ns sysctl -qw net.ipv4.ip_forward=1
	done
	# Their net devices would take ours along.
	on_exit wire_down
	ip -n router -batch - <<-END
		link add r0 mtu $MTU up type veth peer name c0 mtu $MTU netns client
		link add r1 mtu $1 up type veth peer name r2 mtu $1 netns router2
		addr add $SUBNET.254/24 dev r0
		addr add 203.0.113.1/24 dev r1
		route add default via 203.0.113.2
	END
	ip -n router2 -batch - <<-END
		link set r2 up
		link add r3 mtu $MTU up type veth peer name s0 mtu $MTU netns server
		addr add 203.0.113.2/24 dev r2
		addr add $OTHER_SUBNET.254/24 dev r3
		route add default via 203.0.113.1
	END
	both "link set @0 up"
	ip -n client addr add "$SUBNET.1/24" dev c0
	ip -n client route add default via "$SUBNET.254"
	SUBNET=$OTHER_SUBNET
	ip -n server addr add "$(server_addr)/24" dev s0
	ip -n server route add default via "$SUBNET.254"
	port_add SMCCLIENT c0 client
	port_add SMCSERVER s0 server
}
