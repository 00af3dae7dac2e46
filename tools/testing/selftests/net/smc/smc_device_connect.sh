#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# connect() works wherever TCP's does, and waits for nobody else's handshake.
# The bounds on time need a quiet machine, or a clock that counts instructions.
# shellcheck disable=SC2086 # lists of steps are words

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"

A=7651 B=7652
NOT_CLC=0x03100000 NOT_REGISTERED=0x09990003
# Of SMC-Rv1: the first byte of ADD LINK, and two of its reserved ones.
ADD_LINK=2 RESERVED_AT=40
HANG_UP="c.close s.drain=whole,EOF s.close"
AT_ONCE='took<0.02'
# More than a workqueue runs at once.
CROWD=1100
FAR_SERVER=198.51.100.2

# delay_tcp TIME, each way.
delay_tcp()
{
	slow_tcp client c0 "$1"
	slow_tcp server s0 "$1"
}

# Connection A keeps the link group alive.
begin_with_group()
{
	rewire "${1:-1}"
	connect_ends $A
}

# storm_of CONNECTIONS BACKLOG STEP...: over a round trip of 10 ms.
storm_of()
{
	rewire 1
	delay_tcp 5ms
	in_ns server sysctl -qw net.core.somaxconn="$2"
	# A cookie has no room for the offer.
	[ ! -e /proc/sys/net/ipv4/tcp_syncookies ] ||
		in_ns server sysctl -qw net.ipv4.tcp_syncookies=0
	storm_size=$1 backlog=$2
	shift 2
	steps any "$storm_size" "l.listen:$backlog" storm "$@" $ECHO $HANG_UP
}

case_storm() { storm_of 1000 1000 'took<3' 'smcr>899'; }
# TCP itself takes one backlog of SYNs at a time, and the others come again each second.
case_storm_small_backlog() { storm_of 300 64 'took<6' 'smcr>269'; }
# It needs 4 GiB, so runs only when named.
case_storm_10000() { storm_of 10000 10000 'took<30' 'smcr>999'; }

# A third host, whose RoCE packets are lost on their way to the server's other port.
add_blocked_host()
{
	namespace_add third
	on_exit "ports_del third SMCTHIRD t0 t0; ports_del server SMCFAR s9 s9; ip netns del third"
	ip -n third link add t0 type veth peer name s9 netns server
	ip -n third addr add 198.51.100.1/24 dev t0
	ip -n server addr add $FAR_SERVER/24 dev s9
	ip -n third link set t0 up
	ip -n server link set s9 up
	port_add SMCTHIRD t0 third
	port_add SMCFAR s9 server
	device_fault t0 lose
}

case_beside_blocked_host()
{
	log_expected=$LOG_FAULTY
	rewire 1
	add_blocked_host
	background ip netns exec server smc_steps any s@$FAR_SERVER:$B 8 l.listen:8 stop storm $ECHO
	far_server=$pid
	wait_for "the listener" has_stopped $far_server
	kill -CONT $far_server
	background ip netns exec third smc_steps any c@$FAR_SERVER:$B 8 storm \
		'took>2' 'took<5' $ECHO
	wait_for "CONFIRM LINK" device_reached s9 send_requests 2
	steps smcr 50 open 'took<0.5' $ECHO $HANG_UP
	reap "$pid"
	reap $far_server
}

# beside_mocks silent|trickling
beside_mocks()
{
	rewire 1
	steps_start smcr 50 l.listen:16 l.poll=none "$1:$CROWD" pause:1 open 'took<1' $ECHO \
		$HANG_UP l.poll=none stop
	waiting=$(in_ns server grep -c ':[0-9A-F]* 01 ' /proc/net/tcp)
	[ "$waiting" -ge $CROWD ] || die "only $waiting handshakes were under way"
	steps_finish
}

case_beside_silent() { beside_mocks silent; }
case_beside_trickling() { beside_mocks trickling; }

# option_echoed MANNER REASON SECONDS
option_echoed()
{
	rewire 1
	steps "$2" 1 "mock_server:$1" c.connect "took<$3" c.send:100 c.recv:100
}

case_echo_then_text() { option_echoed text $NOT_CLC 0.1; }
case_echo_then_close() { option_echoed close $NO_ANSWER 0.1; }
case_echo_then_silence() { option_echoed silent $NO_ANSWER 5; }

# disturbed HOW
disturbed()
{
	rewire 1
	delay_tcp 2ms
	steps smcr 20 "disturb:$1" open calm $ECHO $HANG_UP
}

case_stopped() { disturbed signal; }
case_traced() { disturbed ptrace; }

case_frozen()
{
	cgroups=$(mktemp -d)
	mount -t cgroup2 none "$cgroups"
	mkdir "$cgroups/smc"
	on_exit "rmdir $cgroups/smc; umount $cgroups; rmdir $cgroups"
	disturbed "$cgroups/smc"
}

# For longer than any time-out of the handshake.
case_stopped_for_long()
{
	rewire 1
	slow_tcp server s0 500ms
	ends_start $A
	wait_for "the server's accept" has 1 groups "role=server.* conns=1 "
	kill -STOP "$pid"
	sleep 20
	kill -CONT "$pid"
	hang_up $A
}

# Each of these starts the steps "$@", and returns while the client waits for that message.
hold_accept()
{
	rewire 1
	slow_tcp server s0 500ms
	steps_start "$@"
	wait_for "the server's accept" has 1 groups "role=server.* conns=1 "
}

hold_confirm_link()
{
	rewire 1
	device_fault s0 withhold
	steps_start "$@"
	wait_for "the server's registration" device_reached s0 send_requests 1
}

hold_confirm_rkey()
{
	begin_with_group
	slow_tcp server s0 500ms
	posted=$(device_counter c0 send_requests)
	steps_start "$@"
	wait_for "the answer to the server's key" device_reached c0 send_requests $((posted + 1))
	device_fault s0 withhold
	wait_for "the client's key" device_reached c0 send_requests $((posted + 3))
}

release()
{
	steps_continue
	device_fault s0 release
	steps_finish
}

# calls_while HOLD: the shutdown must take effect once the handshake has ended.
calls_while()
{
	$1 smcr 1 c.start stop c.try_recv=EAGAIN $AT_ONCE c.try_send=EAGAIN $AT_ONCE \
		c.user_timeout:60000 $AT_ONCE c.unread $AT_ONCE c.error $AT_ONCE \
		c.poll=none $AT_ONCE c.shut_wr $AT_ONCE stop \
		s.accept s.drain=whole,EOF s.send:1000 c.recv:1000 prove
	release
}

# close_while HOLD
close_while()
{
	$1 smcr 1 c.start stop c.poll=none c.close $AT_ONCE stop
	release
}

case_calls_before_accept() { calls_while hold_accept; }
case_calls_before_link() { calls_while hold_confirm_link; }
case_calls_before_key() { calls_while hold_confirm_rkey; }
case_close_before_accept() { close_while hold_accept; }
case_close_before_link() { close_while hold_confirm_link; }
case_close_before_key() { close_while hold_confirm_rkey; }

# A group has places for 255 keys, so one that is left would make a second group.
case_abandoned()
{
	begin_with_group
	delay_tcp 500us
	for most in 2000 4000 8000; do
		steps smcr 100 c.abandon:$most
		wait_for "the connections to go" has 2 groups "conns=1 .*$OURS"
	done
	buffers_return 1
	steps_start smcr 254 open stop
	expect 2 groups "conns=255 .*$OURS"
	steps_finish
	hang_up $A
}

# Each end needs up to two messages to close. Confirming and deleting keys takes four more.
case_keys_kept()
{
	begin_with_group
	visits=$(for _ in $(seq 50); do echo c.renew open $HANG_UP pause:0.002; done)
	posted=$(device_counter c0 send_requests)
	steps smcr 1 c.close $visits
	posted=$(($(device_counter c0 send_requests) - posted))
	echo "50 connections took $posted requests of the client"
	[ $posted -le 120 ] || die "that is too many"
	posted=$(device_counter c0 send_requests)
	poll_until 3 device_reached c0 send_requests $((posted + 1)) ||
		die "no key was deleted later"
	buffers_return 1 3
	hang_up $A
}

# The spare link is replaced while the keys are kept, and then has to carry their buffers.
case_kept_keys_fail_over()
{
	log_expected="$LOG_FAULTY|not flushed after"
	begin_with_group 2
	wait_for_two_links
	steps_start smcr 8 open $HANG_UP stop 'took<0.9' c.renew open stop $ECHO prove $HANG_UP
	fail_link 1
	steps_continue
	fail_link 0
	steps_finish
	hang_up $A
}

# With a kept key, nothing else in the handshake would cross the link.
case_blocked_later()
{
	log_expected="$LOG_FAULTY|not flushed after"
	rewire 1
	steps smcr 1 open $HANG_UP
	device_fault c0 lose
	steps $PEER_DECLINED 1 pause:0.1 open 'took<5' $ECHO $HANG_UP
	device_fault c0 clear
	unwire
}

# The client's first request is a registration, after its confirm.
case_client_declines_link()
{
	log_expected=$LOG_FAULTY
	rewire 1
	device_fault c0 send_status 1 "$GENERAL_ERR"
	steps $NOT_REGISTERED 1 c.connect 'took<0.5' s.accept $ECHO $HANG_UP
}

# Only for SMC-Rv1 and swiotlb=force, so it runs only when named. The fault just counts.
case_bounced()
{
	rewire 2
	device_fault c0 swap $RESERVED_AT $ADD_LINK
	steps smcr 1 open 'took<0.5' $ECHO $HANG_UP
	device_reached c0 faults 1 || die "the server sent no ADD LINK"
	expect 2 groups "type=single .*$OURS"
}

# The C layer misses a registration's error, and notices only by its time-out.
on_rust=client_declines_link
[ "${SMC_LAYER:-}" != c ] || on_rust=
run_device_cases "storm storm_small_backlog beside_blocked_host beside_silent beside_trickling
		  echo_then_text echo_then_close echo_then_silence stopped traced frozen
		  stopped_for_long calls_before_accept calls_before_link calls_before_key
		  close_before_accept close_before_link close_before_key abandoned keys_kept
		  kept_keys_fail_over blocked_later $on_rust" "$@"
