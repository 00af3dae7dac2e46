#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The layer's netlink family, through smc-wr's stat, top and steer. What they say
# must be what smc_ctl says.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"
# shellcheck source=lib_tool.sh
. "$here/lib_tool.sh"

CLIENT=$(device_name c0)
SERVER=$(device_name s0)

# Sets $qpn to that of the client's one link.
find_link()
{
	qpn=$(gauges links qpn c0)
	[ "$(echo "$qpn" | wc -w)" = 1 ] || die "not one link: $qpn"
}

link_has()
{
	gauges links "$1" c0
}

# json_counters N: the Nth "counters" object that was said, like counters_of.
json_counters()
{
	awk -F '[":, ]+' -v wanted="$1" '
		/}/ { inside = 0 }
		inside { print $2, $3 }
		$2 == "counters" { inside = ++seen == wanted }' "$scratch/said" | sort
}

# Prints the lines that Prometheus text must have for the counters on the input.
as_prometheus()
{
	awk -v scope="smc_wr_$1" -v labels="$2" '
		$1 == "slot_wait_us" { next }
		$1 ~ /^slot_wait_(le_|inf)/ {
			limit = $1 ~ /inf/ ? "+Inf" : sprintf("%f", substr($1, 14) / 1000000)
			sub(/\.?0*$/, "", limit)
			waits += $2
			print scope "_slot_wait_seconds_bucket{" labels ",le=\"" limit "\"} " waits
			next
		}
		{ print scope "_" $1 "_total{" labels "} " $2 }
		END { print scope "_slot_wait_seconds_count{" labels "} " waits }'
}

# Runs stat in each format. Fails if a message came by meanwhile.
stat_at_rest()
{
	counters_of devices c0 >"$scratch/counters"
	for format in json prometheus interval=0; do
		tool 0 "" stat "--$format" "$CLIENT"
		cp "$scratch/said" "$scratch/$format"
	done
	counters_of devices c0 | cmp -s - "$scratch/counters"
}

case_counters()
{
	rewire 1
	crowded_traffic
	wait_for "the refused second link to go" has 2 links .
	find_link
	wait_for "the link to rest" stat_at_rest

	cp "$scratch/json" "$scratch/said"
	sort "$scratch/counters" >"$scratch/sorted"
	json_counters 1 | diff "$scratch/sorted" -
	counters_of links c0 >"$scratch/link"
	sort "$scratch/link" >"$scratch/sorted"
	json_counters 2 | diff "$scratch/sorted" -
	said "\"qpn\": $qpn," '"slots": 2,' '"slots_in_use": 0,' '"port": 1,' \
		"\"cq_size\": $(link_has cq-size)," \
		"\"recv_buffers\": $(link_has recv-buffers)," \
		"\"vector\": $(link_has vector)$"

	as_prometheus device "device=\"$CLIENT\"" <"$scratch/counters" >"$scratch/lines"
	as_prometheus link "device=\"$CLIENT\",qpn=\"$qpn\"" <"$scratch/link" >>"$scratch/lines"
	! grep -vxFf "$scratch/prometheus" "$scratch/lines" || die "those metrics are missing"

	cp "$scratch/interval=0" "$scratch/said"
	said "in all  *$(link_has send_requests) sends, " \
		" sends, $(link_has write_requests) writes" \
		"0 of 2 slots in use" "per doorbell  *[1-9]" "slot waits  *[1-9][0-9]* <=" \
		"errors  *none"
	never_said "$SERVER"
}

sees_traffic()
{
	tool 0 client "$@"
	grep -q -e "$busy" "$scratch/said"
}

case_rates()
{
	rewire 1
	load_start --conns 3
	wait_for "the refused second link to go" has 2 links .
	find_link
	busy="per second  *[1-9][0-9]* sends, [1-9][0-9]* writes, [1-9]"
	wait_for "stat to show rates" sees_traffic stat -i 0.2
	said "QP $qpn, 3 connections$"
	busy="^$CLIENT/$qpn  *3  *[1-9][0-9k]*  *[1-9][0-9k]*  *[1-9]"
	wait_for "top to show rates" sees_traffic top -i 0.2 -n 2
	[ "$(grep -c '^DEVICE/QP ' "$scratch/said")" = 2 ] || die "not two screens"
	never_said "$(printf '\033')"
	load_finish local

	# It ends quietly when its reader does.
	exits 0 sh -c '{ smc-wr top -i 0.01; echo "status $?" >&2; } | head -n 1'
	said "^Rust layer" "^status 0$"
	never_said "^smc-wr:"
}

case_namespaces()
{
	rewire 1
	traffic --size 4097
	tool 0 "" stat -i 0
	said "^device $CLIENT:" "^device $SERVER:" "^link .* $CLIENT " "^link .* $SERVER "
	unprivileged 0 client "stat -i 0"
	said "^device $CLIENT: 1 link," "^link .* $CLIENT " "in all  *[1-9]"
	never_said "$SERVER"
	tool 0 server stat --prometheus
	said "^smc_wr_link_send_requests_total{device=\"$SERVER\".* [1-9]"
	never_said "$CLIENT"
	tool 2 server stat "$CLIENT"
	said "no SMC-R device '$CLIENT'; this network namespace has $SERVER$"
	exits 0 unshare -n smc-wr stat --json -i 0
	said '"devices": \[\]' '"links": \[\]' '"smcr_connections": 0'
}

table_is()
{
	table=$(gauges devices steering c0)
	[ "$table" = "$1" ] || die "the table is $table, not $1"
}

case_steering()
{
	rewire 1
	tool 0 client steer
	said "^$CLIENT: no link so far$"
	tool 0 client steer "$CLIENT" 2
	traffic --size 4097
	find_link
	[ "$(link_has vector)" = 2 ] || die "the link did not take the table's vector"
	tool 0 client stat --json -i 0
	said '"vector": 2$'
	vectors=$(sed -n 's/.*"vectors": //p' "$scratch/said")
	last=$((vectors - 1))

	tool 0 "" steer "$CLIENT" "$last, 0" 0,"$last"
	table_is "$last,0,0,$last"
	unprivileged 4 "" "steer $CLIENT 0"
	said CAP_NET_ADMIN
	tool 2 "" steer "$CLIENT" 0,0,0
	said "power of two"
	tool 2 "" steer "$CLIENT" "$vectors"
	said "(vectors 0 to $last): the device has no such vector"
	table_is "$last,0,0,$last"
	unprivileged 0 client steer
	said "^$CLIENT: table $last,0,0,$last$"
}

case_errors()
{
	failover device_fault c0 send_status 5 "$LOC_PROT_ERR"
	tool 0 "" stat -i 0 "$CLIENT"
	said "errors .*[ ]1 local_protection"
	tool 0 "" top -n 1 -i 0.01 "$CLIENT"
	said "errors:.* 1 local_protection"
	tool 0 "" stat --json -i 0 "$CLIENT"
	said '"local_protection": 1'
	tool 0 "" stat --prometheus
	labels="device=\"$CLIENT\",status=\"local_protection\""
	said "^smc_wr_device_completion_errors_total{$labels} 1$"
}

# shellcheck disable=SC2016 # the dollar signs are not for now
case_odd_name()
{
	odd=$(printf 'A"b\\}\033[m\377\n$x')
	shown='A"b\x5c}\x1b[m\xff\x0a$x'
	escaped='A\"b\\x5c}\\x1b[m\\xff\\x0a$x'
	rewire 1
	rdma dev set "$CLIENT" name "$odd"
	on_exit 'rdma dev set "$odd" name "$CLIENT"'
	traffic --size 4097
	for command in doctor "stat -i 0" "top -n 1 -i 0.01" steer; do
		# shellcheck disable=SC2086 # several words
		tool 0 client $command
		grep -qF "$shown" "$scratch/said" || die "$command said: $(cat "$scratch/said")"
		never_said '[^ -~]'
	done
	tool 0 client stat --json -i 0 "$odd"
	grep -F "\"device\": \"$escaped\"" "$scratch/said"
	tool 0 client stat --prometheus " $shown "
	grep -xF "smc_wr_device_links{device=\"$escaped\"} 1" "$scratch/said"
}

case_declined_device()
{
	log_expected='declined: lacks'
	unwire
	(SMC_DEVICE=hns-hip08 && wire_up 1)
	tool 1 client doctor
	said "^FAIL  $CLIENT port 1 on c0: it lacks fast memory registration"
	tool 0 client stat
	said "has no SMC-R device"
}

run_device_cases "counters rates namespaces steering errors odd_name declined_device" "$@"
