#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# One side of a test of closing and failover between two machines, of which exactly
# one has a stock net/smc. It puts two macvlans on NETDEV, at the next two addresses.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"
read_peer_arguments "$@"

PORTS="smc0 smc1"

# Waits until the other side has come as far.
meet()
{
	ask "$control" send:1 recv:1
}

ports_set()
{
	for port in $PORTS; do
		ip link set "$port" "$1"
	done
}

case_set_up()
{
	version_select
	# The cases know where an RMB wraps.
	echo $((64 * KIB)) >/proc/sys/net/smc/rmem
	ip addr replace "$address" dev "$netdev"
	ip link set "$netdev" up
	smc_ctl pnet add SMCSIDE eth "$netdev"
	echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
	host=${address%/*}
	nth=0
	for port in $PORTS; do
		nth=$((nth + 1))
		ip link add "$port" link "$netdev" type macvlan
		[ ! -d /proc/sys/net/ipv6 ] || echo 1 >"/proc/sys/net/ipv6/conf/$port/disable_ipv6"
		own=${host%.*}.$((${host##*.} + nth))
		ip addr add "$own/${address#*/}" dev "$port" metric $nth
		smc_ctl pnet add SMCSIDE ib "$(device_name "$port")"
		device_add "$port"
	done

	# It takes one stock side to read this, and one of ours to send it.
	end_start "$role.7630" "" "$server" tcp
	WAIT_SECONDS=$MEETING_SECONDS
	if is_stock; then
		dismiss "$role.7630" recv:1 recv:1=EOF
	else
		dismiss "$role.7630" send:1 shut_wr recv:1=EOF
	fi
}

# begin PORT: a connection in a new link group, which is $end. The next port is for meet.
begin()
{
	log_expected="$LOG_FAULTY|dropped (parallel|unexpected) LLC msg"
	control=$role.$(($1 + 1))
	end=$role.$1
	on_exit "ports_set down"
	ports_set down
	wait_for "the last case's group to go" has 0 groups SMCSIDE
	ports_set up
	for port in $PORTS; do
		tc qdisc del dev "$port" root 2>/dev/null || :
		port_wait "$port"
	done
	end_start "$control" "" "$server" tcp
	meet
	first_contact end_start "$end" "" "$server"
	ask "$end" send:5000 recv:5000
	chrt --other --pid 0 "$(cat "$scratch/$end.pid")"
	wait_for "a second link" has 1 groups "type=symmetric"
	port=$(smc_ctl sockets | sed -n "s/.*port=$1 .* device=rxe_\([^ ]*\) .*/\1/p")
	meet
}

# by_side "OUR STEPS" "THE STOCK SIDE'S STEPS", and then meet.
by_side()
{
	if is_stock; then shift; fi
	# shellcheck disable=SC2086 # they are words
	[ -z "$1" ] || ask "$end" $1
	meet
}

# finish "OUR STEPS" "THE STOCK SIDE'S STEPS"
finish()
{
	if is_stock; then shift; fi
	# shellcheck disable=SC2086
	dismiss "$end" $1
	meet
}

# From now on, nothing that this side sends on the connection's link arrives.
mute()
{
	tc qdisc add dev "$port" root netem loss 100%
}

# unplug [SECONDS]: both ends of it, because the stock side would wait for ever for its
# sends. That side does so this much later.
unplug()
{
	meet
	! is_stock || sleep "${1:-0}"
	ip link set "$port" down
	wait_for "the link to go" has 0 links "device=rxe_$port "
	meet
}

case_late_reader()
{
	begin 7632
	is_stock || dismiss "$end" send:100000
	meet
	if is_stock; then
		sleep 3
		dismiss "$end" recv:100000 recv:1=EOF
	fi
	meet
}

case_stock_closes()
{
	begin 7634
	finish "recv:50000 recv:1=EOF" send:50000
}

# It closes with data unread.
case_stock_resets()
{
	begin 7636
	by_side send:100 recv:1
	finish drain=ECONNRESET ""
}

case_failover_under_load()
{
	begin 7638
	background smc_traffic "$role" "$server" --conns 4 --size 64,4097 \
		--ready "$scratch/ready" --until "$scratch/stop"
	load_pid=$pid
	[ "$role" = server ] || wait_for "the load to start" is_ready "$load_pid"
	unplug
	load_stop
	finish "send:100 recv:100 recv:1=EOF" "recv:100 send:100"
}

# Each side has data under way, and ours has shut down behind it.
case_data_lost()
{
	begin 7640
	mute
	meet
	by_side "send:10000 shut_wr" send:10000
	unplug 0.5
	finish "recv:10000 recv:1=EOF" "recv:10000 recv:1=EOF"
}

# acknowledgement_lost PORT STEP: data that crosses the first wrap of the stock side's
# buffer arrives, but we never learn of it. An older cursor would now pass for new data.
acknowledgement_lost()
{
	begin "$1"
	by_side send:55000 recv:55000
	if is_stock; then mute; fi
	meet
	by_side "send:10000 $2" recv:1
	unplug
}

case_closing_across_wrap()
{
	acknowledgement_lost 7642 shut_wr
	finish recv:1=EOF "recv:9999 recv:1=EOF"
}

case_open_across_wrap()
{
	acknowledgement_lost 7644 ""
	finish "send:1 shut_wr recv:1=EOF" "recv:10000 recv:1=EOF"
}

# The stock side answers our probes, and then falls silent.
case_keepalive()
{
	begin 7646
	by_side keepalive:1,1,3 ""
	sleep 6
	by_side "send:10 recv:10" "recv:10 send:10"
	if is_stock; then
		sleep 1
		tc qdisc add dev "$netdev" root netem loss 100%
		sleep 8
		tc qdisc del dev "$netdev" root
	fi
	finish drain=ETIMEDOUT ""
}

case_teardown()
{
	for port in $PORTS; do
		device_del "$port"
		ip link del "$port"
	done
	smc_ctl pnet del SMCSIDE
	ip addr del "$address" dev "$netdev"
}

[ "$SMC_DEVICE" = rxe ] || skip_all "the test device sends no packets"
run_cases "set_up late_reader stock_closes stock_resets failover_under_load data_lost
	   closing_across_wrap open_across_wrap keepalive"
