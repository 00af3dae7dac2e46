#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# smc-wr's setup, doctor and run, from bare namespaces to real traffic and real
# fallbacks.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"
# shellcheck source=lib_tool.sh
. "$here/lib_tool.sh"

PORT=6379
NO_DEVICE_OR_EID='no usable RDMA port.*(0x03030000)'

is_listening()
{
	grep -q "Ready to accept" "$scratch/server"
}

# server_start [WRAPPER...]
server_start()
{
	: >"$scratch/server"
	background ip netns exec server "$@" redis-server --port $PORT --save '' \
		--protected-mode no >>"$scratch/server" 2>&1
	server_pid=$pid
	wait_for "Redis" is_listening
}

server_stop()
{
	kill "$server_pid"
	reap "$server_pid"
	cp "$scratch/server" "$scratch/said"
}

# ping_server STATUS [OPTION]
ping_server()
{
	tool "$1" client run ${2:+"$2"} -- redis-cli -h "$(server_addr)" ping
	said PONG
}

case_usage()
{
	exits 0 smc-wr --help
	said Examples: "Exit status:" doctor
	exits 0 smc-wr man
	said '^\.TH smc-wr 8'
	exits 0 smc-wr completions BASH
	said --soft-roce
	exits 2 smc-wr setup --eid 'a b'
	said "it holds ' '"
	exits 1 sh -c 'smc-wr --version && smc-wr man >/dev/full'
	said "cannot write the output"
	exits 127 smc-wr run -- no-such-program
	exits 1 smc-wr run --strict -- true
	exits 7 smc-wr run -- sh -c 'exit 7'
	said "saw no connection"
	# shellcheck disable=SC2016 # for the inner shell
	exits 137 smc-wr run -- sh -c 'kill -9 $$'
}

case_setup_and_undo()
{
	wire_bare
	tool 1 client doctor
	said "^FAIL  there is no EID" "mend: smc-wr setup --soft-roce c0$"
	tool 1 client setup
	said "c0 has no RoCE port"
	tool 2 client setup --soft-roce s0
	said "no net device 's0'"
	unprivileged 4 client "setup --soft-roce"
	tool 0 client setup --soft-roce --dry-run
	said "would add the EID SMC-WR" "would add the Soft-RoCE device rxe_c0 on c0"
	tool 1 client doctor
	said "no EID" "has a RoCE port"

	tool 0 client setup --soft-roce --eid ' rack-1 ' --pnetid left ' C0 '
	said "ready for SMC-R with peers that have the EID RACK-1$"
	tool 0 client setup --soft-roce --eid rack-1 c0
	said "nothing to change"
	tool 1 client setup --pnetid other
	said "has the pnetid LEFT, not OTHER"
	tool 0 server setup --soft-roce
	tool 0 client doctor
	said "^ok .*rxe_c0 port 1 on c0: active.*RoCEv2.*LEFT" "^ok .*EID RACK-1"
	never_said rxe_s0
	traffic --size 64K --count 2

	# What setup did not add must stay.
	smc_ctl eid add FOREIGN
	smc_ctl pnet add LEFT ib foreign
	tool 0 client setup --undo --dry-run
	device_exists c0
	tool 0 client setup --undo
	said "keeping the EID RACK-1" "removed the Soft-RoCE device rxe_c0"
	tool 0 server setup --undo
	said "removed the EID RACK-1"
	tool 0 server setup --undo
	said "nothing to undo"
	tool 1 server doctor
	said "peers need the EID FOREIGN$"
	if device_exists c0 || device_exists s0; then
		die "undo left a device"
	fi
	must_fail "File exists" smc_ctl pnet add LEFT ib foreign
	smc_ctl pnet del LEFT
	smc_ctl eid del FOREIGN

	# What a deleted namespace leaves behind; no living one has the number 1.
	smc_ctl eid add ABANDONED
	echo '[[1,["eid","ABANDONED"]]]' >/run/smc-wr/setup.json
	tool 0 client setup --undo
	said "removed the EID ABANDONED"
}

case_doctor_finds_faults()
{
	rewire 1
	unprivileged 0 client doctor
	smc_ctl pnet del SMCCLIENT
	tool 1 client doctor
	said "lacks its net device's pnetid, SMCCLIENT" "mend: smc-wr setup c0$"
	tool 0 client setup c0
	tool 0 client doctor
	tool 0 client setup --undo
	ip -n client addr flush dev c0
	tool 1 client doctor
	said "no IPv4 GID"
	ip -n client link set c0 down
	tool 1 client doctor
	said "mend: ip link set c0 up$"
	tool 1 client setup c0
	said "rxe_c0 port 1 is not usable"
	tool 0 client setup --undo
}

case_names_the_layer()
{
	rewire 1
	tool 0 client stat -i 0 RXE_C0
	said "^device rxe_c0: 0 links$"
	traffic --size 4097 --count 2
	if [ "$layer" = rust ]; then
		tool 0 client doctor
		said "with the Rust work-request layer"
		tool 0 client stat -i 0
		said "^Rust layer; so far, 1 connection used" "^link 1 of .*: rxe_c0 port 1"
		return
	fi
	for command in doctor stat "top -n 1 -i 0.01"; do
		# shellcheck disable=SC2086 # several words
		tool 0 client $command
		said "has the C work-request layer" "so far, 1 connection used SMC-R"
	done
	said "^device rxe_c0: 1 link$"
	tool 0 client stat --json
	said '"layer": "c"' '"name": "rxe_c0"'
	never_said counters.:
	tool 0 client stat --prometheus
	said '^smc_wr_info{layer="c"} 1$' '^smc_wr_device_links{device="rxe_c0"} 1$'
	tool 3 client steer rxe_c0 0
	said "has the C work-request layer"
}

case_run_counts_its_own()
{
	rewire 1
	server_start smc-wr run --
	# A neighbour's connection, made while the program runs, is not the program's.
	tool 0 client run --strict -- sh -c "redis-cli -h $(server_addr) ping &&
		env -i $(command -v smc-wr) run -- $(command -v redis-cli) -h $(server_addr) ping &&
		redis-benchmark -h $(server_addr) -t ping_mbulk -n 30 -c 3 -q"
	# redis-benchmark makes one more, to read the server's settings.
	said "1 of 1 connection used SMC-R" "5 of 5 connections used SMC-R, and 0 fell"
	ip netns exec client smc_ctl stats | grep '^smcr_connections=6 fallbacks=0 '
	tool 1 client run -- redis-cli -h "$(server_addr)" -p 1 ping
	said "saw no connection"
	exits 0 ip netns exec client redis-cli -h "$(server_addr)" ping
	server_stop
	said "6 of 7 connections used SMC-R, and 1 fell" \
		"1 .* as server: the other end did not offer"
}

case_run_against_tcp()
{
	rewire 1
	server_start
	ping_server 0
	said "0 of 1 connection used SMC-R, and 1 fell" "as client: .*did not offer SMC"
	ping_server 1 --strict
	tool 0 server run -- redis-cli -h ::1 ping
	said PONG "0 of 1 connection used SMC-R, and 1 fell"
	server_stop
}

case_both_sides_reasons()
{
	rewire 1
	smc_ctl eid del "$EID"
	load_start --fallback 0x03030000
	tool 1 client doctor
	said "1 open connection fell back.* with $(server_addr):" "this host: .*$NO_DEVICE_OR_EID"
	tool 1 server doctor
	said "this host: the other end declined" "the peer: .*$NO_DEVICE_OR_EID"
	load_stop
	tool 1 client doctor
	said "1 as client: .*$NO_DEVICE_OR_EID" "mend: .*smc-wr setup --eid"
	tool 0 client stat --prometheus
	said '^smc_wr_fallback_reasons_total{role="client",code="0x03030000"} 1$'
}

unload_smc()
{
	modprobe -r smc_diag smc 2>/dev/null
}

case_without_smc()
{
	wire_bare
	wait_for "smc to unload" unload_smc
	for command in doctor stat top steer "run --strict true"; do
		# shellcheck disable=SC2086 # several words
		tool 3 client $command
		said "has no SMC"
	done
	tool 0 client run -- echo unchanged
	said "so the program uses TCP" "^unchanged"
	tool 0 client setup --soft-roce --dry-run
	said "would load the smc module"
	[ ! -d /sys/module/smc ] || die "a look loaded the module"
	tool 0 client setup --soft-roce
	said "ready for SMC-R"
	tool 0 client setup --undo
	load_modules
}

run_cases "usage setup_and_undo doctor_finds_faults names_the_layer
	run_counts_its_own run_against_tcp both_sides_reasons without_smc" "$@"
