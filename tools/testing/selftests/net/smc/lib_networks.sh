# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# shellcheck disable=SC2034 # lib_wire.sh reads SUBNET
# Other networks than a plain cable. The tests source lib_local.sh first.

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
