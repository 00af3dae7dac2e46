#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# smc-wr's conns and probe, and the metrics of a whole host. If SMC_METRICS names
# a file, the last are also written there.
# shellcheck disable=SC2086 # the programs are words

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"
# shellcheck source=lib_tool.sh
. "$here/lib_tool.sh"

PROBE_PORT=7610

# lists COUNT NAMESPACE ARGUMENTS...
lists()
{
	lists_wanted=$1 lists_namespace=$2
	shift 2
	tool 0 "$lists_namespace" conns "$@"
	[ "$(grep -c ':[0-9][0-9]*[ "]' "$scratch/said")" = "$lists_wanted" ] ||
		die "conns $* did not list $lists_wanted: $(cat "$scratch/said")"
}

case_conns()
{
	rewire 1
	server="$(server_addr):$ECHO_PORT"
	echo_server
	start plain ready ip netns exec client $HOLD
	plain_pid=$pid
	hold 2
	lists 3 client
	said "^smc_steps  *[0-9]*  $SUBNET.1:[0-9]*  $server  SMC-R  1000  *1000  *65536  test_c0 port 1 link 1$" \
		"^smc_steps  *$plain_pid  .* $server  TCP  *1000  *1000 .* did not ask for SMC$"
	lists 1 server --mode TCP
	said "^smc_steps  *$server_pid  $server  $SUBNET.1:.* 1000  *1000 .*did not offer SMC"
	lists 2 server --json --mode smc-r --process " SMC_steps" --port $ECHO_PORT
	said "\"pid\":$server_pid," "\"local\":\"$server\"" '"sent_bytes":1000' \
		'"buffer_bytes":65536' '"link":{"device":"test_s0","link_id":1,"port":1}'
	lists 1 client --process "$plain_pid"
	lists 0 client --port 1
	lists 0 client --process redis
	lists 7 "" --all-namespaces
	said "^client  *smc_steps" "^server  *smc_steps"
	unprivileged 0 client conns
	said "^- .* SMC-R "
	unprivileged 4 "" "conns -A"
	tool 2 client conns --mode rdma
	release

	# The peer's RMB takes 64 KiB of this, and so it counts as much as our own does.
	steps_start smcr 1 open c.send:1M pause:0.1 stop
	lists 1 client --json --process smc_steps --mode smc-r
	said "\"buffer_bytes\":${MIB}[,}]"
	steps_finish

	# Both kinds of SMC socket, in more than one of the kernel's batches.
	for kind in --epoll --ipproto; do
		load_start --conns 3 $kind
		lists 3 client --process smc_traffic --mode smc-r
		said "$SUBNET.1:[0-9]*  $(server_addr):7609 "
		load_stop
	done
	hold 120
	lists 120 client --mode smc-r --json
	release
}

case_listeners()
{
	rewire 1
	echo_server
	start plain ready ip netns exec server smc_steps tcp s@:::7612 1 serve
	lists 1 server
	said "^smc_steps  *$server_pid  \[::\]:$ECHO_PORT  - *listen "
	lists 1 server --mode listen --json
	said '^], "listeners": \[$' '"peer":null'
	lists 0 server --mode smc-r
}

case_odd_process()
{
	rewire 1
	echo_server
	cp "$(command -v smc_steps)" "$scratch/$(printf 'a"\033[m\nb')"
	start odd ready ip netns exec client "$scratch"/a* ${HOLD#* }
	lists 1 client --process 'a"\x1b[m\x0ab'
	never_said '[^ -~]'
	lists 1 client --json
	grep -F '"process":"a\"\\x1b[m\\x0ab"' "$scratch/said"
}

# probe STATUS OPTION...: both ends must agree.
probe()
{
	probe_status=$1
	shift
	start listener listening ip netns exec server smc-wr probe --listen "$(server_addr)"
	listener_pid=$pid
	tool "$probe_status" client probe "$(server_addr)" --seconds 0.02 "$@"
	mv "$scratch/said" "$scratch/client"
	ended "$probe_status" listener "$listener_pid"
	mv "$scratch/client" "$scratch/said"
}

is_listening()
{
	ip netns exec server ss -Hltn | grep -q "$1"
}

case_probe()
{
	rewire 1
	tool 1 client probe "$(server_addr)"
	said "where 'smc-wr probe --listen' should run"
	tool 2 server probe --listen
	tool 1 server probe --listen "$SUBNET.9"

	start listener listening ip netns exec server \
		smc-wr probe --listen "$(server_addr)" --timeout 20
	is_listening " $(server_addr):$PROBE_PORT "
	exits 0 ip netns exec client sh -c "echo GET | nc $(server_addr) $PROBE_PORT || :"
	ended 1 listener "$pid"
	said "ignored a connection" "the time is up"

	probe 0
	figures='  *[1-9][0-9.]*  *[1-9][0-9.]*  *[0-9.]*$'
	said "^SMC-R works, on test_c0 port 1" "median (us)$figures" "(MB/s)$figures" \
		"a second$figures" "^CPU there, a megabyte" "^On this path SMC-R is "
	! is_listening $PROBE_PORT || die "it is still listening"
	ip netns exec server smc_ctl stats | grep ' fallbacks=0 .* rx_bytes=[1-9][0-9]\{5\}'
	probe 0 --json
	said '"mode": "smc-r"' '"tcp": {' '"latency_p99_us": [1-9]'
}

case_probe_finds_the_cause()
{
	rewire 1
	tool 0 server drain
	probe 1
	said "fell back to TCP" "cause: on the server: .* is drained"
	never_said throughput
	follow server "on the server: "
	probe 0
}

# metric NAME VALUE...
metric()
{
	while [ $# != 0 ]; do
		grep -qxF "smc_wr_$1 $2" "$scratch/said" ||
			die "expected $1 $2 in: $(grep "^smc_wr_${1%%\{*}" "$scratch/said")"
		shift 2
	done
}

case_metrics()
{
	rewire 2
	echo_server
	hold 2
	wait_for_two_links
	exits 0 ip netns exec client $ONCE
	# A namespace that has only a process, and no name.
	start box ready unshare -n sh -c "ip link set lo up
		exec smc-wr run --exec -- smc_steps tcp s@127.0.0.1:$ECHO_PORT 1 serve"
	nsenter -t "$pid" -n smc_steps tcp "c@127.0.0.1:$ECHO_PORT" 1 call close
	tool 0 "" stat --prometheus
	metric namespaces_complete 1 groups_without_spare 0 'groups{type="symmetric"}' 2 \
		'smcr_connections_total{netns="client"}' 2 'fallbacks_total{netns="server"}' 1 \
		"fallbacks_total{netns=\"$(readlink "/proc/$pid/ns/net")\"}" 1 \
		'fallback_reasons_total{netns="server",role="server",code="0x03010000"}' 1 \
		'open_connections{netns="server",mode="smc-r"}' 2 \
		'sent_bytes_total{netns="client"}' 2000 'received_bytes_total{netns="server"}' 2000 \
		'buffer_bytes{netns="client"}' 131072 allocated_buffer_bytes 262144 \
		'port_up{device="test_c1",port="1"}' 1
	said "^smc_wr_smcr_connections_total [0-9]*$"
	never_said "^# HELP .*layer's counter"
	tool 0 client stat --prometheus
	metric smcr_connections_total 2 allocated_buffer_bytes 131072
	never_said "netns=\|test_s0"
	unprivileged 0 "" "stat --prometheus"
	metric namespaces_complete 0

	log_expected="_[cs]1.*taking the link down|$PEER_WENT_FIRST"
	ip -n client link set c1 down
	# s1 can take a second to lose its carrier, and gets a new link to c0 meanwhile.
	ip -n server link set s1 down
	wait_for "the spare link to go" has 2 groups "type=single"
	tool 0 "" stat --prometheus
	metric groups_without_spare 2 'port_up{device="test_c1",port="1"}' 0
	release
}

# With a series of each kind, for promtool.
case_all_metrics()
{
	failover device_fault c0 send_status 5 "$LOC_PROT_ERR"
	echo_server
	exits 0 ip netns exec client $ONCE
	tool 0 "" stat --prometheus
	said "^smc_wr_device_completion_errors_total"
	[ -z "${SMC_METRICS:-}" ] || cp "$scratch/said" "$SMC_METRICS"
}

run_device_cases "conns listeners odd_process probe probe_finds_the_cause metrics all_metrics" "$@"
