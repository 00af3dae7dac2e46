#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A peer that dies, moves or restarts, a program's own time-outs, and ss. TCP must
# give the same results, at the same times. Needs tc, ss and the Rust layer.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

pin_rmb_size

POLL_SECONDS=0.5
SERVICE=$SUBNET.150
# TCP gives up after 3 s of silence with either.
KEEPALIVE=keepalive:1,1,2
USER_TIMEOUT=user_timeout:2800
IN_TIME="took>2.2 took<4.2"

# The test device sends no packets, so there this leaves the link working.
# The pause lets TCP acknowledge the handshake.
MUTE="sleep 0.1; tc -n server qdisc add dev s0 root netem loss 100%"
UNMUTE="tc -n server qdisc del dev s0 root"
SILENCE=run:$MUTE
RETURN=run:$UNMUTE
if [ "$DEVICE_MODULE" = ib_test ]; then
	SILENCE="$SILENCE; for d in $TEST_DEVICE_DIR/test_[cs]0; do echo withhold >\$d/fault; done"
	RETURN="$RETURN; for d in $TEST_DEVICE_DIR/test_[cs]0; do echo release >\$d/fault; done"
fi

mac_of()
{
	ip netns exec "$1" cat "/sys/class/net/$2/address"
}

# If ARP failed, TCP would report EHOSTUNREACH instead of its time-out.
begin()
{
	wire_shared
	[ "$DEVICE_MODULE" != ib_test ] || device_fault c0 clear
	for host in "$(server_addr)" "$SERVICE"; do
		ip -n client neigh replace "$host" dev c0 lladdr "$(mac_of server s0)"
	done
	ip -n server neigh replace "$SUBNET.1" dev s0 lladdr "$(mac_of client c0)"
}

# across_silence "STEPS BEFORE" "STEPS DURING" ["STEPS AFTER"]
across_silence()
{
	# A handshake falls back if the last connection's key was being deleted in an outage.
	# shellcheck disable=SC2086 # the steps are words
	as_on_tcp pause:3 $1 "$SILENCE" $2 "$RETURN" ${3:-}
}

case_keepalive()
{
	begin
	across_silence "open c.$KEEPALIVE $ECHO" "c.block_recv=ETIMEDOUT $IN_TIME" \
		"c.recv:1=EOF c.send:1=EPIPE"
	across_silence "c.$KEEPALIVE open $ECHO" "c.await:ERR $IN_TIME" \
		"c.poll=$RESET c.error=ETIMEDOUT"
	across_silence "l.$KEEPALIVE open $ECHO" "s.block_recv=ETIMEDOUT $IN_TIME"
	across_silence "open s.$KEEPALIVE c.send:10 c.shut_wr s.await:RDHUP" \
		"s.await:ERR $IN_TIME" "s.send:1=ETIMEDOUT s.drain=whole,EOF"
}

case_keepalive_times()
{
	begin
	# The idle time counts from the last data.
	across_silence "open c.keepalive:4,1,1 pause:3 $ECHO" "c.await:ERR took>4.5 took<6.5"
	# TCP_USER_TIMEOUT takes the place of the count.
	across_silence "open c.keepalive:1,1,1 c.user_timeout:5000 $ECHO" \
		"c.await:ERR took>4.5 took<6.5"
}

case_user_timeout()
{
	begin
	across_silence "open c.$USER_TIMEOUT $ECHO" "c.send:10 c.block_recv=ETIMEDOUT $IN_TIME"
	across_silence "l.$USER_TIMEOUT open" "s.block_send=ETIMEDOUT $IN_TIME"
	across_silence open "c.send:10 c.$USER_TIMEOUT c.await:ERR $IN_TIME c.error=ETIMEDOUT"
}

case_closed_window()
{
	begin
	as_on_tcp open c.$USER_TIMEOUT c.block_send=ETIMEDOUT 'took>2.7' 'took<5'
	as_on_tcp open s.fill s.$USER_TIMEOUT s.await:ERR 'took<4.2' s.error=ETIMEDOUT
	sip="pause:1 s.recv:40000"
	# TCP may not count a window that opens by less than it has queued in one piece.
	# shellcheck disable=SC2086 # the steps are words
	steps smcr 1 c.sndbuf:524288 l.rcvbuf:16384 open c.$USER_TIMEOUT c.fill \
		$sip $sip $sip $sip $sip c.error c.close s.drain=whole,EOF
}

case_spared()
{
	begin
	# shellcheck disable=SC2086 # the steps are words
	as_on_tcp c.keepalive:1,1,1 l.keepalive:1,1,1 c.user_timeout:1000 open pause:8 $ECHO \
		c.send:10 pause:4 s.recv:10 c.trickle:4 s.shut_wr pause:4 c.close s.drain=whole,EOF
	as_on_tcp open c.keepalive:1,1,1 c.fill pause:5 c.close s.drain=whole,EOF
	across_silence "open c.$USER_TIMEOUT $ECHO" pause:5 "$ECHO"
	across_silence "open c.keepalive:1,1,5 c.user_timeout:6000" "c.send:10 pause:2" \
		"s.recv:10 pause:8 $ECHO"
	# Keepalives wait while data is outstanding.
	across_silence "open c.keepalive:1,1,1" "c.send:10 pause:3" "s.recv:10 pause:3 $ECHO"
	across_silence "open c.$KEEPALIVE c.keepalive:off" pause:5 "$ECHO"
}

tcp_segments()
{
	ip netns exec client cat /proc/net/snmp | awk '/^Tcp: [0-9]/ { print $11 + $12 }'
}

case_unasked_is_free()
{
	begin
	# shellcheck disable=SC2086 # the steps are words
	steps_start smcr 1 open pause:1 stop c.trickle:4 pause:4 s.recv:200 $ECHO stop
	before=$(tcp_segments)
	steps_continue
	[ "$(tcp_segments)" = "$before" ] || die "TCP has carried something since the handshake"
	steps_finish
}

# The link goes on working, and the old primary would go on answering.
case_address_is_silent()
{
	begin
	for doing in "c.$USER_TIMEOUT c.trickle:9=ETIMEDOUT" \
		     "c.$USER_TIMEOUT c.send:10 c.block_recv=ETIMEDOUT" \
		     "c.$KEEPALIVE c.block_recv=ETIMEDOUT"; do
		# shellcheck disable=SC2086 # the steps are words
		as_on_tcp open "run:$MUTE" $doing $IN_TIME "run:$UNMUTE"
	done
	# TCP would take 15 minutes over this one.
	steps smcr 1 open "run:$MUTE" c.$KEEPALIVE c.trickle:9=ETIMEDOUT 'took<5' "run:$UNMUTE"
}

case_address_moves()
{
	rewire 1
	begin
	log_expected=$LOG_FAULTY
	steps_at=$SERVICE
	for carrier in tcp smcr; do
		ip -n server addr add "$SERVICE/24" dev s0
		sleep 1
		steps $carrier 1 open c.$USER_TIMEOUT pause:0.1 \
			"run:ip -n server addr del $SERVICE/24 dev s0" \
			c.trickle:9=ETIMEDOUT 'took<4.2'
	done
	end_groups
	rewire 1
}

# The server's host loses its sockets and its queue pairs, and says nothing of that.
case_restart()
{
	for carrier in tcp smcr; do
		rewire 1
		begin
		steps_start $carrier 2 open "$SILENCE" stop \
			c.send:10 c.block_recv=ECONNRESET 'took<2'
		ip netns exec server ss -tK state established >/dev/null
		device_del s0
		device_add s0 server
		$UNMUTE
		steps_finish
		end_groups
	done
	log_expected="$LOG_FAULTY|not flushed after"
	rewire 1
}

# TCP's own cable is out, which says nothing about the peer.
case_failover()
{
	rewire 2
	log_expected=$LOG_FAULTY
	# shellcheck disable=SC2086 # the steps are words
	steps_start smcr 1 l.keepalive:1,1,4 c.user_timeout:5000 open stop pause:10 $ECHO \
		c.trickle:8 s.recv:400 c.shut_wr pause:8 s.recv:1=EOF s.send:10 c.recv:10
	wait_for "a second link" has 2 groups "type=symmetric"
	ip -n client link set c0 down
	steps_finish
	rewire 1
}

case_killed()
{
	begin
	kill="run:ss -N client -tK state connected >/dev/null"
	as_on_tcp open "$kill" c.block_recv=ECONNABORTED s.block_recv=ECONNRESET
	as_on_tcp open s.close c.await:RDHUP pause:0.2 "$kill" c.await:ERR c.error=ECONNABORTED
	as_on_tcp open c.send:10 s.await:IN "run:ss -N server -tK state established >/dev/null" \
		c.await:ERR s.drain=whole,ECONNABORTED c.send:1=ECONNRESET
	as_on_tcp c.connect pause:0.2 "run:ss -N server -ltK >/dev/null" l.await:HUP \
		l.error=ECONNABORTED s.accept=EINVAL c.block_recv=ECONNRESET \
		l.listen:1 c.close c.renew
}

# names_us NAMESPACE STATE
names_us()
{
	ss -N "$1" -Htnp state "$2" | grep "\"smc_steps\",pid=$stepper," ||
		die "no process in: $(ss -N "$1" -Htnp state "$2")"
}

case_process_is_named()
{
	begin
	steps_start smcr 1 open stop
	names_us client established
	names_us server established
	names_us server listening
	# lsof and fuser look for the inodes of this file among the open files.
	inodes=$(in_ns server cat /proc/net/tcp | awk '$4 ~ /^0[1A]$/ { print $10 }')
	for inode in ${inodes:?}; do
		find "/proc/$stepper/fd" -type l -exec readlink {} \; | grep -xF "socket:[$inode]"
	done
	steps_finish
}

cases="killed process_is_named"
is_smcd || cases="$cases keepalive keepalive_times user_timeout closed_window spared
		  unasked_is_free address_moves restart failover"
[ "$DEVICE_MODULE" != ib_test ] || cases="$cases address_is_silent"
check_machine
[ "$layer" = rust ] || [ $# != 0 ] || skip_all "needs the Rust layer"
run_cases "$cases" "$@"
