# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# Wires namespaces, or a real net device, for SMC-R. Needs "set -e".
#
#   client                                      server
#   192.0.2.1  c0 rxe_c0 ---------- rxe_s0 s0  192.0.2.101
#   192.0.2.2  c1 rxe_c1 ---------- rxe_s1 s1  192.0.2.102

# shellcheck source=lib_base.sh
. "${here:?}/lib_base.sh"
# shellcheck source=lib_device.sh
. "$here/lib_device.sh"

SUBNET=192.0.2
SERVER_HOST=101
# rxe speaks only RoCEv2, hence SMC-Rv2, which needs an EID that both ends have.
EID=SMC-SELFTEST
# Room for the largest RoCE packet: fewer packets make a faster emulated run.
MTU=4200
# The alias of "lo" that tells our namespaces from a user's of the same name.
OWNER_MARK=smc_wire

server_addr()
{
	echo "$SUBNET.$SERVER_HOST"
}

load_modules()
{
	device_load
	modprobe -a smc smc_diag
	smc_ctl eid add "$EID"
}

namespace_is_ours()
{
	[ -e "/var/run/netns/$1" ] &&
		ip -n "$1" link show lo | grep -q "alias $OWNER_MARK"
}

# Both links are in one subnet, so each device must answer ARP only for itself.
# IPv6 would add GIDs, and with them port events, at times of its own.
namespace_add()
{
	ip netns add "$1"
	ip -n "$1" link set lo up alias "$OWNER_MARK"
	ip netns exec "$1" sh -ec '
		cd /proc/sys/net
		echo 1 >ipv4/conf/all/arp_ignore
		echo 0 >ipv4/conf/all/rp_filter
		echo 0 >ipv4/conf/default/rp_filter
		[ ! -d ipv6 ] || echo 1 >ipv6/conf/default/disable_ipv6'
}

device_is_active()
{
	smc_ctl devices | grep -q "^device=$1 state=active "
}

# port_name PNETID NETDEV [NAMESPACE]
# Devices are visible in every namespace. A pnetid for each side keeps SMC from
# taking the peer's device for its second link.
port_name()
{
	in_ns "${3:-}" smc_ctl pnet add "$1" eth "$2"
	smc_ctl pnet add "$1" ib "$(device_name "$2")"
}

port_wait()
{
	wait_for "the RDMA device of $1" device_is_active "$(device_name "$1")"
}

# port_add PNETID NETDEV [NAMESPACE]
port_add()
{
	port_name "$@"
	device_add "$2" "${3:-}"
	port_wait "$2"
}

# link_add 0|1
link_add()
{
	ip -n client link add "c$1" mtu "$MTU" type veth \
		peer name "s$1" mtu "$MTU" netns server
	ip -n client addr add "$SUBNET.$((1 + $1))/24" dev "c$1"
	ip -n server addr add "$SUBNET.$((SERVER_HOST + $1))/24" dev "s$1"
	ip -n client link set "c$1" up
	ip -n server link set "s$1" up
	# The server's new port starts the new link, so the client's comes first.
	port_add SMCCLIENT "c$1" client
	port_add SMCSERVER "s$1" server
}

# Prints how many links are wired.
wired_links()
{
	if ! namespace_is_ours client; then
		echo 0
	elif device_exists c1; then
		echo 2
	else
		echo 1
	fi
}

# wire_up 1|2
wire_up()
{
	for ns in client server; do
		[ ! -e "/var/run/netns/$ns" ] || die "namespace '$ns' exists already"
	done
	load_modules
	namespace_add client
	namespace_add server
	link_add 0
	[ "$1" = 1 ] || link_add 1
}

# ports_del NAMESPACE PNETID NETDEV NETDEV
ports_del()
{
	namespace_is_ours "$1" || return 0
	for netdev in "$3" "$4"; do
		! device_exists "$netdev" || device_del "$netdev" "$1"
	done
	[ ! -d /sys/module/smc ] || smc_ctl pnet del "$2"
}

wire_down()
{
	ports_del client SMCCLIENT c0 c1
	ports_del server SMCSERVER s0 s1
	for ns in client server; do
		! namespace_is_ours "$ns" || ip netns del "$ns"
	done
	[ ! -d /sys/module/smc ] || smc_ctl eid del "$EID"
}

# side_up NETDEV [ADDR/LEN]
side_up()
{
	load_modules
	[ -z "${2:-}" ] || ip addr replace "$2" dev "$1"
	ip link set "$1" up
	port_add SMCSIDE "$1"
}

# side_down NETDEV [ADDR/LEN]
side_down()
{
	! device_exists "$1" || device_del "$1"
	smc_ctl pnet del SMCSIDE
	[ -z "${2:-}" ] || ip addr del "$2" dev "$1"
}
