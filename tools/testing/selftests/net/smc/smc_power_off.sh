#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# smc_power_off.sh up|down|silent
#
# Leaves sockets in every state, after a load of short connections, for the
# caller to power the machine off. The ports stay up, go down, or lose every
# packet. Run it only in a guest.

set -eu
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

case ${1:-} in
up | down | silent) ports=$1 ;;
*) die "usage: smc_power_off.sh up|down|silent" ;;
esac

ktap_print_header
ktap_set_plan 1
check_machine
check_layer "$layer"
[ "$links_at_start" != 0 ] || wire_up 1

steps smcr 20 open c.send:100 s.recv:100
steps_start smcr 20 c.abandon:2000 stop
hold_every_state

case $ports:$SMC_DEVICE in
down:*) end_groups ;;
silent:rxe) tc -n client qdisc add dev c0 root netem loss 100% ;;
silent:*) device_fault c0 lose ;;
esac
ktap_test_pass "sockets_held_with_ports_$ports"
ktap_finished
