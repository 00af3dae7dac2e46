#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Stalls either end, or one of the two paths, at each step of a connection.

set -u
here=$(dirname "$(readlink -f "$0")")
: "${SMC_DEVICE:=mlx5}"
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"
# shellcheck source=lib_stalls.sh
. "$here/lib_stalls.sh"

pin_rmb_size

KEYS=255

tcp_sockets()
{
	sed -n 's/^TCP:.* alloc \([0-9]*\).*/\1/p' /proc/net/sockstat
}

has_no_new_tcp_sockets()
{
	[ "$(tcp_sockets)" -le "$tcp_sockets_before" ]
}

# A handshake whose link has failed may try again with SMC-Rv1, so both can be there.
check_version()
{
	[ "$SMC_VERSION" = 2 ] || expect 0 groups "version=2 .*$OURS"
}

# begin CASE
begin()
{
	stalls_begin "$1"
	pick 1 1 2
	links=$picked
	rewire "$links"
	tcp_sockets_before=$(tcp_sockets)
	echo "links: $links"
}

# fault_file c|s: of the first link.
fault_file()
{
	echo "$TEST_DEVICE_DIR/$(device_name "${1}0")/fault"
}

# netem client|server: prints a command, which takes netem's arguments.
netem()
{
	echo "tc -n $1 qdisc replace dev $(printf %.1s "$1")0 root netem"
}

# Slows one path down, in one direction or both, or none.
any_path()
{
	pick none tcp_out tcp_back tcp rdma_out rdma_back rdma
	path=$picked
	pick 2 20
	echo "slow path: $path, by $picked ms"
	case $path in tcp | tcp_out) $(netem client) delay "${picked}ms" ;; esac
	case $path in tcp | tcp_back) $(netem server) delay "${picked}ms" ;; esac
	case $path in rdma | rdma_out) device_fault s0 delay "${picked}000" ;; esac
	case $path in rdma | rdma_back) device_fault c0 delay "${picked}000" ;; esac
}

# sweep "CONTACTS" "SHAPES" STALLS [OPTION...]
sweep()
{
	run_stall pair "$(server_addr)" "$@" --regroup \
		"for port in $TEST_DEVICE_DIR/*_[cs][01]; do echo qp_fatal >\$port/fault; done"
	POLL_SECONDS=2
	WAIT_SECONDS=150
	wait_for "the TCP sockets to go" has_no_new_tcp_sockets
}

# Nothing lists the keys that a group has of its peer, so it has to show that it has room.
has_all_keys()
{
	POLL_SECONDS=0.5
	for end in client:c0 server:s0; do
		tc -n "${end%:*}" qdisc del dev "${end#*:}" root 2>/dev/null || :
		device_fault "${end#*:}" clear
	done
	smc_sysctl rmem 16384
	smc_sysctl wmem 16384
	steps_start smcr $KEYS open stop
	expect 2 groups "conns=$KEYS .*$OURS"
	steps_finish
}

# Past the time for which a server waits, so that it offers the same buffer to another.
case_late_end()
{
	begin late_end
	at_each_message 2
	for nonblocking in 0 1; do
		sweep warm echo 7
		sweep first echo 7
	done
}

# A close over RDMA overtakes the end of the handshake, and then TCP's FIN the data.
case_overtaken()
{
	begin overtaken
	at_each_message 2
	$(netem client) delay 50ms
	sweep warm request 0.01
	sweep first request 0.01
	$(netem client) delay 0
	device_fault s0 delay 20000
	sweep warm request 0.01
}

case_first_contact()
{
	begin first_contact
	any_path
	sweep first "echo request greeting" "$HANDSHAKE_TIMES"
}

case_later_contact()
{
	begin later_contact
	any_path
	sweep "warm cold" "echo request greeting" "$HANDSHAKE_TIMES"
}

case_transfer()
{
	begin transfer
	any_path
	sweep warm "upload download half_close" "$CLOSE_TIMES"
}

case_given_up()
{
	begin given_up
	any_path
	sweep "first warm cold" "abandoned abandoned reset" "$HANDSHAKE_TIMES,45"
}

# TCP loses all that one end sends.
case_tcp_held()
{
	begin tcp_held
	pick client server
	echo "held: TCP from the $picked"
	set -- --hold "$(netem "$picked") loss 100%" --release "$(netem "$picked")"
	sweep "first warm cold" "echo request greeting" "$HANDSHAKE_TIMES,45" "$@"
}

# One end's adapter shows no completion.
case_rdma_held()
{
	begin rdma_held
	log_expected="$log_expected|not flushed after"
	pick c s
	echo "held: the completions of ${picked}0"
	set -- --hold "echo withhold >$(fault_file "$picked")" \
		--release "echo release >$(fault_file "$picked")"
	[ "$picked" = c ] || set -- "$@" --loses-acked
	sweep "first warm cold" "echo request greeting upload" "$HANDSHAKE_TIMES,45" "$@"
}

# One group lives through all of these.
case_keys()
{
	begin keys
	sweep "warm cold" "echo request abandoned reset" "$HANDSHAKE_TIMES"
	has_all_keys
}

[ "$SMC_DEVICE" != rxe ] || skip_all "needs a profile of the test device"
[ $# = 0 ] || set -- "$@" unload
run_stall_cases "late_end overtaken first_contact later_contact transfer given_up tcp_held
		 rdma_held keys unload" "$@"
