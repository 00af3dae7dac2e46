#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# SMC-R from a container, whose host is the namespace "client".
# shellcheck disable=SC2086 # the programs are words

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"
# shellcheck source=lib_tool.sh
. "$here/lib_tool.sh"

BOX_ADDR=$SUBNET.50

# A user and a network namespace that belong to nobody, as a rootless container's.
box_start()
{
	start box ready su -s /bin/sh nobody -c "exec unshare -Urn sh -c 'echo ready; exec sleep 999'"
	box_pid=$pid
	[ "$(stat -c %U "/proc/$box_pid")" = nobody ] || die "the container is not nobody's"
}

in_box()
{
	nsenter -t "$box_pid" -U -n "$@"
}

# box_plug KIND [OPTION...]: what a container's runtime does, as the host's root.
box_plug()
{
	ip -n client link add box0 link c0 type "$@"
	ip -n client link set box0 netns "$box_pid"
	in_box ip addr add "$BOX_ADDR/24" dev box0
	in_box ip link set box0 up
}

box_is_healthy()
{
	in_box smc-wr doctor "$(server_addr)" >"$scratch/said"
}

both_ways()
{
	exits 0 in_box smc-wr run --strict -- $ONCE
	start boxed ready nsenter -t "$box_pid" -U -n \
		smc-wr run --exec -- smc_steps tcp "s@$BOX_ADDR:$ECHO_PORT" 1 serve
	exits 0 ip netns exec server smc-wr run --strict -- \
		smc_steps tcp "c@$BOX_ADDR:$ECHO_PORT" 1 call close
}

on_adapter()
{
	rewire 1
	echo_server
	box_start
	box_plug "$@"
	wait_for "the container's GID" box_is_healthy
	said "^ok .*test_c0 port 1 under box0" "^ok .*route to"
	both_ways

	start holder ready nsenter -t "$box_pid" -U -n smc-wr run -- $HOLD
	holder_pid=$pid
	exits 0 in_box smc-wr conns --port $ECHO_PORT
	said "^smc_steps .* $BOX_ADDR:.* SMC-R .* test_c0 port 1"
	tool 1 client drain
	said "^net:.*smc_steps .* $BOX_ADDR:" "still open or closing: 1 "
	exits 1 in_box smc-wr run --strict -- $ONCE
	said "1 fell back"
	release
}

case_macvlan()
{
	on_adapter macvlan
}

case_ipvlan()
{
	on_adapter ipvlan mode l2
}

case_soft_roce()
{
	set_up_soft_roce
	box_start
	box_plug macvlan
	wait_for "the container's GID" grep -qs box0 /sys/class/infiniband/rxe_c0/ports/1/gid_attrs/ndevs/*
	exits 1 in_box smc-wr doctor
	said "Soft-RoCE receives nothing for a macvlan"
	follow client "run on the host: "
	exits 1 in_box smc-wr doctor
	said "mend: smc-wr setup --soft-roce box0$"
	exits 0 nsenter -t "$box_pid" -n smc-wr setup --soft-roce box0
	wait_for "the container to be ready" box_is_healthy
	both_ways
	exits 0 nsenter -t "$box_pid" -n smc-wr setup --undo --wait 60
}

# The kernel of the tests cannot translate addresses, so this host only routes.
case_behind_a_gateway()
{
	rewire 1
	echo_server
	box_start
	ip -n client -batch - <<-END
		link add gateway type veth peer name eth0 netns $box_pid
		addr add 198.51.100.1/24 dev gateway
		link set gateway up
	END
	in_box "$(command -v ip)" -batch - <<-END
		addr add 198.51.100.2/24 dev eth0
		link set eth0 up
		route add default via 198.51.100.1
	END
	ip netns exec client sh -c "echo 1 >/proc/sys/net/ipv4/ip_forward"
	ip -n server route add default via "$SUBNET.1"
	exits 1 in_box smc-wr run --strict -- $ONCE
	said "cause: eth0 is a veth to a gateway, as behind a NAT bridge or an overlay"
	exits 1 in_box smc-wr doctor
	said "NAT bridge" "mend: give the container a macvlan or ipvlan"
	never_said soft-roce
	box_plug macvlan
	wait_for "the container's GID" box_is_healthy
	both_ways
}

run_device_cases "macvlan ipvlan soft_roce behind_a_gateway" "$@"
