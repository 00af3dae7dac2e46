#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A bad network under rxe. No connection may break while the network recovers.
# Needs tc and netem.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

PORT=7621

# netem OPTIONS...
netem()
{
	rewire 1
	traffic --size 1
	tc -n client qdisc add dev c0 root netem "$@"
	tc -n server qdisc add dev s0 root netem "$@"
	smc_traffic pair "$(server_addr)" --mode duplex --conns 4 --size 1,4097,32769 --count 3
	# Otherwise the packets went round it.
	tc -n client -s qdisc show dev c0 | grep -E 'Sent [0-9]{6}'
}

# rxe_counter NETDEV NAME
rxe_counter()
{
	cat "/sys/class/infiniband/rxe_$1/ports/1/hw_counters/$2"
}

# Answers come after the device has timed out, so it goes back over its queue. New
# connections register their buffers behind the load's messages meanwhile.
register_among_retries()
{
	load_start --conns 1 --size 1
	tc -n server qdisc replace dev s0 root netem delay 240ms 30ms
	smc_traffic pair "$(server_addr)" --port $PORT --conns 12 --size 1 --count 1
	tc -n server qdisc del dev s0 root
	load_stop
	[ "$(rxe_counter c0 completer_retry_err)" -gt 0 ] || die "nothing was sent again"
}

each_arrived_once()
{
	[ "$(rxe_counter c0 rdma_sends)" = "$(rxe_counter s0 rdma_recvs)" ] &&
		[ "$(rxe_counter s0 rdma_sends)" = "$(rxe_counter c0 rdma_recvs)" ]
}

# At some of these delays, the answer to a write comes while the device sends that
# write again, and the next answer only after another time-out.
answer_during_retries()
{
	tc -n client qdisc del dev c0 root
	load_start --conns 1 --size 60000
	for delay in $(seq 250 310); do
		tc -n server qdisc replace dev s0 root netem delay "${delay}ms" rate 1gbit
		sleep 0.7
	done
	tc -n server qdisc replace dev s0 root netem delay 5ms rate 1gbit
	load_stop
	wait_for "as many messages to have arrived as were sent" each_arrived_once
}

# Unlike a loss on the wire, this one is reported to the device's driver.
overflow_the_queue()
{
	netem delay 2ms limit 8
	tc -n client -s qdisc show dev c0 | grep -E 'dropped [1-9]'
}

case_loss() { netem loss 2%; overflow_the_queue; }
case_delay() { netem delay 5ms; register_among_retries; answer_during_retries; }
case_duplication() { netem duplicate 10%; }
case_reordering() { netem delay 2ms reorder 10%; }

# lose 0|1 PERCENT: of the packets on that cable, whose ports stay up.
lose()
{
	tc -n client qdisc replace dev "c$1" root netem loss "$2"
	tc -n server qdisc replace dev "s$1" root netem loss "$2"
}

# Without keepalives, only the layer can find a link silent.
begin_without_keepalive()
{
	[ "$layer" = rust ] || die "needs the Rust layer"
	log_expected=$LOG_FAULTY
	rewire "$1"
	smc_sysctl smcr_testlink_time 0
	connect_ends $PORT
}

case_silent_link()
{
	begin_without_keepalive 2
	wait_for_two_links
	lose 0 100%
	ask client.$PORT send:100
	ask server.$PORT recv:100
	[ "$(counter_total send_stalls)" -gt 0 ] || die "something else took the link down"
	lose 0 0%
	hang_up $PORT
}

# No link is better than another, so none may be given up.
case_outage()
{
	begin_without_keepalive 2
	wait_for_two_links
	lose 0 100%
	lose 1 100%
	ask client.$PORT send:100
	sleep 12
	lose 0 0%
	lose 1 0%
	ask server.$PORT recv:100
	[ "$(counter_total send_stalls)" = 0 ] || die "a link was given up"
	hang_up $PORT
}

case_endless_outage()
{
	begin_without_keepalive 1
	set_for_case $PARAMETERS/stall_timeout_ms 2000
	lose 0 100%
	ask server.$PORT send:100
	dismiss client.$PORT send:100 drain=ECONNRESET
	dismiss server.$PORT drain=ECONNRESET
	lose 0 0%
	next_connection_works
}

[ "$SMC_DEVICE" = rxe ] || skip_all "the test device sends no packets"
run_cases "loss delay duplication reordering silent_link outage endless_outage" "$@"
