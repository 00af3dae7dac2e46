#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What smc-wr says of narrow paths, VLANs and bonds.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"
# shellcheck source=lib_tool.sh
. "$here/lib_tool.sh"

case_narrow_path()
{
	log_expected="taking the link down"
	wire_router 1500
	echo_server
	hold 1
	tool 0 client doctor
	said "the peer: the path's MTU is smaller than the ports'.*(0x03120000)" "mend: raise the MTU"
	tool 0 server doctor 192.0.2.1
	said "warn  the path to 192.0.2.1 has an MTU of 1500, and s0 has $MTU" "(0x03120000)"
	release
	forget_peers
	connects smc
}

case_vlan_on_bond()
{
	wire_bonds
	vlan_add
	echo_server
	tool 0 client doctor "$(server_addr)"
	never_said "^warn\|^FAIL"
	connects smc
	tool 0 client drain --wait 5
	connects tcp
	tool 0 client drain --cancel
	connects smc
}

case_bonded_devices()
{
	wire_bonded_devices
	echo_server
	connects tcp
	said "cause: .* on c0: the bond cb can move its traffic to c1" "mend: bond the ports of one"
	tool 1 client doctor
	said "FAIL .* on c1: the bond cb can move its traffic to c0"
}

# ipv6_add NAMESPACE NETDEV HOST
ipv6_add()
{
	ip netns exec "$1" sysctl -qw "net.ipv6.conf.$2.disable_ipv6=0"
	ip -n "$1" addr add "2001:db8::$3/64" dev "$2" nodad
}

# Only SMC-Rv1 carries IPv6. On a VLAN, each of its GIDs is an address that can go.
case_ipv6_address()
{
	unwire
	SMC_DEVICE=mlx5 DEVICE_MODULE=ib_test SMC_VERSION=1
	log_expected="taking the link down"
	wire_up 1
	on_exit wire_down
	vlan_add
	ipv6_add client cv 1
	ipv6_add server sv 101
	ipv6_add server sv 150
	echo_server
	connects smc 2001:db8::101
	hold 1 2001:db8::150
	ip -n server addr flush dev sv to "$(server_addr)"
	ip -n server addr flush dev sv to 2001:db8::101
	ip -n server addr flush dev sv scope link
	wait_for "that address's link group to go" has 3 groups "$OURS"
	release
	said "1 of 1 connection used SMC-R"
}

run_cases "narrow_path vlan_on_bond bonded_devices ipv6_address" "$@"
