#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Everyday changes to a host's addresses, MTUs and bonds, which TCP outlasts.
# Only rxe drops a packet that is too long, so the cases also see links replaced.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

A=7621 B=7622 C=7623
LONG_ECHO="c.send:5000 s.recv:5000 s.send:5000 c.recv:5000"
PATH_MTU=0x03120000

begin()
{
	log_expected=$LOG_FAULTY
	rewire "$1"
}

# Deleting a subnet's first address would otherwise delete its others.
keep_secondaries()
{
	ip netns exec "$1" sysctl -qw net.ipv4.conf.all.promote_secondaries=1
}

# The links of A end with its address, but for those of untagged SMC-Rv1, which have none.
outlast_address()
{
	groups=$(count_of groups "$OURS")
	"$@"
	if [ "$groups" = 4 ]; then
		wait_for "that address's link group to go" has 3 groups "$OURS"
	else
		[ "$SMC_VERSION:$groups" = 1:2 ] || die "the addresses share: $(smc_ctl groups)"
	fi
	connect_ends $C
	hang_up $B $C
	stop_background
	ip -n client link set c0 down
}

# lose_server_address NETDEV: A is to the first, and B to another.
lose_server_address()
{
	keep_secondaries server
	first=$(server_addr)
	connect_ends $A
	SERVER_HOST=150
	address_add server "$1" "$(server_addr)"
	connect_ends $B
	outlast_address ip -n server addr del "$first/24" dev "$1"
}

case_server_address()
{
	begin 1
	lose_server_address s0
}

case_vlan_address()
{
	begin 1
	vlan_add
	lose_server_address sv
}

case_client_address()
{
	begin 1
	keep_secondaries client
	connect_ends $A
	address_add client c0 "$SUBNET.50"
	ip -n client route add "$(server_addr)" dev c0 src "$SUBNET.50"
	connect_ends $B
	outlast_address ip -n client addr del "$SUBNET.1/24" dev c0
}

# container_stops PARENT: it is in the host's subnet, and connects first.
container_stops()
{
	[ "$SMC_DEVICE" != rxe ] || die "rxe receives nothing for a macvlan"
	ip netns add box
	on_exit "ip netns del box"
	ip -n client link add box link "$1" netns box type macvlan mode bridge
	ip -n box link set box up
	address_add box "box" "$SUBNET.50"
	end_start server.$A server "$(server_addr)"
	end_start client.$A box "$(server_addr)"
	converse $A
	connect_ends $B
	outlast_address ip -n box link del box
}

case_container()
{
	begin 1
	container_stops c0
}

case_container_on_vlan()
{
	begin 1
	vlan_add
	container_stops cv
}

# replaced COMMAND...: after it, as many links are active, and none of them is an old one.
replaced()
{
	wait_for "the links to settle" has 0 links state=activating
	old=$(links_on '[01]')
	"$@"
	wait_for "the old links to go" has 0 links "$old"
	wait_for "new links" has "$(echo "$old" | wc -l)" links state=active
}

# lowered CONNECTIONS COMMAND...: they send long messages before and after it, as does a new one.
lowered()
{
	# shellcheck disable=SC2086 # the steps are words
	steps_start smcr "$1" open $LONG_ECHO stop $LONG_ECHO
	[ "$(wired_links)" = 1 ] || wait_for_two_links
	shift
	replaced "$@"
	steps_finish
	next_connection_works
	expect 2 groups .
}

case_mtu_both()
{
	begin 1
	lowered 2 both "link set @0 mtu 1500"
}

# The second link is replaced in turn.
case_mtu_client()
{
	begin 1
	lowered 2 ip -n client link set c0 mtu 3000
	lowered 2 ip -n client link set c0 mtu 1500
}

case_mtu_server()
{
	begin 1
	lowered 2 ip -n server link set s0 mtu 3000
	lowered 2 ip -n server link set s0 mtu 1500
}

# An ADD LINK with that many keys would not pass.
case_mtu_many_keys()
{
	begin 1
	lowered 100 ip -n client link set c0 mtu 1500
	lowered 100 ip -n server link set s0 mtu 1000
}

case_mtu_vlan()
{
	begin 1
	vlan_add
	lowered 2 ip -n server link set sv mtu 1500
}

case_mtu_under_load()
{
	begin 2
	load_start --conns 4 --size 64,4097 --pause 0.01
	wait_for_two_links
	relink 0 both "link set @0 mtu 1500"
	relink 1 ip -n server link set s1 mtu 1500
	load_finish faulty
}

# Nothing reports a new route, so the next handshake finds it out.
case_mtu_route()
{
	begin 1
	connect_ends $A
	old=$(links_on 0)
	ip -n server route add "$SUBNET.1" dev s0 mtu 1500
	next_connection_works
	wait_for "the old link to go" has 0 links "$old"
	hang_up $A
}

# A group that may have only one link takes no new connections.
case_mtu_one_link_allowed()
{
	begin 1
	smc_sysctl smcr_max_links_per_lgr 1
	# shellcheck disable=SC2086 # the steps are words
	steps_start smcr 1 open $LONG_ECHO stop $ECHO
	both "link set @0 mtu 1500"
	next_connection_works
	steps_finish
}

sent_packets()
{
	ip netns exec client cat /sys/class/net/c0/statistics/tx_packets
}

case_mtu_raised()
{
	usual=$MTU MTU=1500
	unwire
	wire_up 1
	both "link set @0 mtu $usual"
	traffic --mode upload --size $((256 * KIB))
	[ "$(sent_packets)" -lt 256 ] || die "256 KiB took $(sent_packets) packets"
}

# The routers report their MTU only when a packet exceeds it.
case_narrow_path()
{
	log_expected=$LOG_FAULTY
	wire_router 1500
	# shellcheck disable=SC2086 # the steps are words
	steps_start 0x05000000 1 open $LONG_ECHO stop
	ip netns exec server smc_ctl sockets | grep "reason=$PATH_MTU"
	steps_finish
	forget_peers
	next_connection_works
}

is_active_port()
{
	ip netns exec client grep -qx "$1" /sys/class/net/c0/bonding/active_slave
}

# The active port changes on request, and then with its cable.
switch_bond_under_load()
{
	load_start --mode duplex --conns 2 --size 1,4097,32769 --count 2
	wait_for "the links to settle" has 0 links state=activating
	links=$(links_on 0)
	both "link set @0 type bond active_slave @b"
	is_active_port cb || die "the bond did not switch"
	ip -n client link set cb down
	wait_for "the bond to switch back" is_active_port ca
	load_finish local
	expect 2 links "$links"
	next_connection_works
}

case_bond()
{
	wire_bonds
	switch_bond_under_load
}

case_vlan_on_bond()
{
	wire_bonds
	vlan_add
	switch_bond_under_load
}

case_bond_without_pnetid()
{
	wire_bonds
	for pnetid in client:SMCCLIENT server:SMCSERVER; do
		in_ns "${pnetid%:*}" smc_ctl pnet del "${pnetid#*:}"
		smc_ctl pnet del "${pnetid#*:}"
	done
	next_connection_works
}

case_bonded_devices()
{
	wire_bonded_devices
	load_start --conns 2 --size 4097 --fallback 0x03030000
	both "link set @b type bond active_slave @1"
	load_stop
}

cases="server_address client_address vlan_address mtu_both mtu_client mtu_server mtu_many_keys
       mtu_vlan mtu_under_load bond vlan_on_bond bond_without_pnetid bonded_devices"
[ "$SMC_VERSION" = 1 ] || cases="$cases mtu_route mtu_one_link_allowed"
case $SMC_DEVICE in
rxe) cases="$cases mtu_raised narrow_path" ;;
*) cases="$cases container container_on_vlan" ;;
esac
run_cases "$cases" "$@"
