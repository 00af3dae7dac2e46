#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Outages of 3 s, which a group's last link outlasts. Needs the Rust layer, and
# a clock that counts instructions.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

# cable NETDEV out|in
cable()
{
	case $1:$2 in
	c?:out) ip -n client link set "$1" down ;;
	c?:in) ip -n client link set "$1" up ;;
	s?:out) ip -n server link set "$1" down ;;
	s?:in) ip -n server link set "$1" up ;;
	esac
}

# packets NETDEV out|in: of the client's. The ports stay up.
packets()
{
	case $SMC_DEVICE:$2 in
	rxe:out) tc -n client qdisc add dev "$1" root netem loss 100% ;;
	rxe:in) tc -n client qdisc del dev "$1" root ;;
	*:out) device_fault "$1" lose ;;
	*:in) device_fault "$1" clear ;;
	esac
}

begin()
{
	[ "$layer" = rust ] || die "needs the Rust layer"
	log_expected=$LOG_FAULTY
	rewire "$1"
}

# outage cable|packets NETDEV...: both ends of each connection send as it begins.
outage()
{
	what=$1
	shift
	# shellcheck disable=SC2086 # the steps are words
	steps_start smcr 2 open $ECHO stop c.send:20000 s.send:20000 stop \
		s.recv:20000 c.recv:20000 'took<5' $ECHO
	[ $# = 1 ] || wait_for_two_links
	for port; do
		$what "$port" out
	done
	steps_continue
	sleep 3
	for port; do
		$what "$port" in
	done
	steps_finish
}

case_client_cable() { begin 1; outage cable c0; }
case_server_cable() { begin 1; outage cable s0; }
case_both_cables() { begin 2; outage cable s0 c1; }
case_loss() { begin 1; outage packets c0; }
case_loss_on_both_links() { begin 2; outage packets c0 c1; }

case_keepalive()
{
	begin 1
	smc_sysctl smcr_testlink_time 1
	# shellcheck disable=SC2086 # the steps are words
	steps_start smcr 1 open $ECHO stop $ECHO
	packets c0 out
	sleep 3.2
	packets c0 in
	sleep 2
	steps_finish
}

case_cable_stays_out()
{
	begin 1
	steps_start smcr 1 open stop c.await:HUP 'took<7' c.recv:1=ECONNRESET
	cable c0 out
	steps_finish
}

# fails_over_within SECONDS cable|packets
fails_over_within()
{
	begin 2
	# shellcheck disable=SC2086 # the steps are words
	steps_start smcr 1 open $ECHO stop c.send:1000 s.recv:1000 "took<$1" $ECHO
	wait_for_two_links
	"$2" c0 out
	steps_finish
}

case_failover_cable() { fails_over_within 0.1 cable; }

# An adapter with the C layer's time-out gives up after 1.07 s.
case_failover_loss()
{
	case $SMC_DEVICE in
	rxe) fails_over_within 4 packets ;;
	*) fails_over_within 1.07 packets ;;
	esac
}

run_cases "client_cable server_cable both_cables loss loss_on_both_links keepalive
	   cable_stays_out failover_cable failover_loss" "$@"
