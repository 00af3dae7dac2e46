#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A link that fails at one exact point in a connection's life. The first
# connection of a group is on c0-s0, and the server then takes the links in turn.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"

A=7621 B=7622 C=7623 D=7624
# Of SMC-Rv2: the first byte of CONFIRM LINK, and places in it and in ADD LINK.
CONFIRM_LINK=33 LENGTH_AT=1 KEY_COUNT_AT=70 FIRST_KEY_AT=74
# The first byte of CONFIRM RKEY, and the last but one of its key.
CONFIRM_RKEY=38 KEY_AT=7
# In a CDC message, the second byte of the producer's count.
PRODUCER_AT=13
# The peer's buffer takes 64 KiB of this. On the C layer the rest overwrites most of that in
# the sender's. The Rust layer keeps it until the connection is idle.
BEYOND_RECALL=120000

# begin LINKS [PORT...]
begin()
{
	log_expected="$LOG_FAULTY|not flushed after"
	rewire "$1"
	shift
	connect_ends "$@"
	[ $# = 0 ] || [ "$(wired_links)" = 1 ] || wait_for_two_links
}

# The buffer of B lies unused while the spare link is replaced, and C takes it.
case_reused_buffer()
{
	begin 2 $A $B $D
	hang_up $B
	wait_for "its buffers to be free" has 2 groups "conns=2 .*$OURS"
	fail_link 1
	connect_ends $C
	fail_link 0
	hang_up $A $C $D
}

# Across the first wrap of the peer's buffer, and with the close behind it.
case_last_data_lost()
{
	begin 2 $A
	ask client.$A send:55000
	ask server.$A recv:55000
	device_fault c0 lose
	ask client.$A send:10000 shut_wr
	fail_link 0
	dismiss server.$A recv:10000 recv:1=EOF
	dismiss client.$A recv:1=EOF
}

case_window_update_lost()
{
	begin 2 $A
	ask server.$A send:120000
	device_fault c0 lose
	ask client.$A recv:60000
	fail_link 0
	ask client.$A recv:60000
	hang_up $A
}

# The link owes a completion, so its connections wait before they move.
case_shutdown_meanwhile()
{
	begin 2 $A
	device_fault c0 withhold
	ask client.$A send:100
	ip -n client link set c0 down
	wait_for "the link to fail" has 0 links 'device=.*_c0 '
	ask client.$A shut_wr
	dismiss server.$A recv:100 recv:1=EOF
	dismiss client.$A recv:1=EOF
}

case_validation_overtakes()
{
	begin 2 $A
	device_fault s0 withhold
	ask client.$A send:$BEYOND_RECALL
	go_idle
	ip -n server link set s0 down
	device_fault c0 qp_fatal
	sleep 0.3
	device_fault s0 release
	ask server.$A recv:$BEYOND_RECALL
	hang_up $A
}

# The device has acknowledged a message, and never reports it.
case_completion_lost()
{
	begin 2 $A
	device_fault s0 withhold
	ask client.$A send:50
	ask client.$A send:50
	device_fault c0 qp_fatal
	ask server.$A recv:100
	device_fault s0 clear
	hang_up $A
}

# The same, but the sender no longer has the data, which may never have reached memory.
case_data_in_doubt()
{
	begin 2 $A $B $C
	device_fault s0 withhold
	ask client.$C send:$BEYOND_RECALL
	go_idle
	ip -n server link set s0 down
	dismiss server.$C drain=ECONNRESET
	dismiss client.$C drain=ECONNRESET
	device_fault s0 clear
	ip -n server link set s0 up
	wait_for_two_links
	buffers_return 2
	fail_link 1
	hang_up $A $B
}

# swallow STEP...: s0 acknowledges the write and the message of each step of the client's,
# and keeps neither. Then the link fails. The step "idle" sends nothing.
swallow()
{
	device_fault s0 swallow
	for step; do
		struck=$(device_counter s0 faults)
		case $step in
		idle) go_idle ;;
		exit)
			dismiss client.$A
			struck=$((struck + 1))
			;;
		*)
			ask client.$A "$step"
			struck=$((struck + 2))
			;;
		esac
		wait_for "$step to be swallowed" device_reached s0 faults "$struck"
	done
	device_fault s0 qp_fatal
	device_fault s0 clear
}

case_swallowed()
{
	begin 2 $A
	swallow send:100
	ask server.$A recv:100
	hang_up $A
}

# Across the end of both buffers.
case_swallowed_twice()
{
	begin 2 $A
	ask client.$A send:55000
	ask server.$A recv:55000
	swallow send:3000 send:7000
	ask server.$A recv:10000
	hang_up $A
}

# Of all that is unread, the C layer still has only the last message and a little more.
case_swallowed_behind_unread()
{
	begin 2 $A
	ask client.$A send:60000
	swallow send:60000
	ask server.$A recv:120000
	hang_up $A
}

# beyond_recall STEP...
beyond_recall()
{
	begin 2 $A $B
	swallow "$@"
	dismiss server.$A drain=ECONNRESET
	has_ended "$(cat "$scratch/client.$A.pid")" || dismiss client.$A drain=ECONNRESET
	hang_up $B
}

# overwritten STEP...: they add up to BEYOND_RECALL.
overwritten()
{
	if [ "$layer" = c ]; then
		beyond_recall "$@"
		return
	fi
	begin 2 $A
	swallow "$@"
	ask server.$A recv:$BEYOND_RECALL
	hang_up $A
}

case_swallowed_and_overwritten() { overwritten send:$BEYOND_RECALL; }
case_swallowed_twice_and_overwritten() { overwritten send:30000 send:90000; }
case_swallowed_and_idle() { beyond_recall send:$BEYOND_RECALL idle; }
case_swallowed_twice_and_idle() { beyond_recall send:30000 send:90000 idle; }
# After a close, the peer's buffer is no longer ours to write.
case_swallowed_and_closed() { beyond_recall send:100 exit; }

# A buffer whose registration has failed is freed with its connection. A link that is
# cleared meanwhile must wait for that, or its PD goes before the buffer's region.
case_buffer_freed_meanwhile()
{
	begin 2 $A $B
	device_fault s1 send_status 1 "$GENERAL_ERR"
	fail_link 1
	device_reached s1 faults 1 || die "no registration failed"
	device_fault s0 slow_dereg 1 3000
	hang_up $B
	wait_for "the buffer to be freed" device_reached s0 faults 1
	fail_link 0
	hang_up $A
}

# The client's connect() has returned, and the server still waits for its confirm.
case_confirm_under_way()
{
	begin 2 $A $B
	slow_tcp client c0 500ms
	ends_start $C
	ask client.$C
	fail_link 0
	fail_link 1
	hang_up $A $B $C
}

# That confirm outlasts every time-out. The server must wait, for the client has its buffer.
case_confirm_too_late()
{
	begin 2 $A
	slow_tcp server s0 500ms
	ends_start $B
	wait_for "the server's accept" has 1 groups "role=server.* conns=2 "
	slow_tcp client c0 20s
	ask client.$B send:100
	sleep 15
	! in_ns server smc_ctl check $B 2>/dev/null || die "the confirm was not late"
	ask server.$B recv:100
	slow_tcp client c0 0s
	hang_up $A $B
}

# The server's accept names a link that the client has lost meanwhile.
case_accept_under_way()
{
	begin 2 $A $B
	slow_tcp server s0 1s
	background smc_traffic pair "$(server_addr)" --fallback 0x04000000
	latecomer=$pid
	wait_for "the server's accept" has 1 groups "role=server.* conns=3 "
	fail_link 0
	reap "$latecomer"
	hang_up $A $B
}

falls_back() { smc_traffic pair "$(server_addr)" --fallback $PEER_DECLINED; }

# lose_first_link DELAY COMMAND...: CONFIRM LINK is lost, and the server's DECLINE
# has that delay. The server gives up after 2 s, and the client after 4 s.
lose_first_link()
{
	delay=$1
	shift
	begin 1
	device_fault s0 lose
	background "$@"
	wait_for "CONFIRM LINK" device_reached s0 send_requests 2
	slow_tcp server s0 "$delay"
}

finish_on_tcp()
{
	reap "$pid"
	device_fault c0 clear
	device_fault s0 clear
	unwire
}

# Were both ends to decline, each program would read the other's DECLINE as data.
case_declines_cross()
{
	lose_first_link 4s falls_back
	finish_on_tcp
}

# The server's program has the first connection, and must see it reset and empty.
dials_again()
{
	# shellcheck disable=SC2086 # the steps are words
	steps $NO_ANSWER 1 c.connect 'took<20' s.accept s.drain=whole,ECONNRESET s.close \
		s.accept $ECHO c.close s.drain=whole,EOF
}

free_second_dial()
{
	wait_for "another SYN" in_ns client grep -q ':[0-9A-F]* 02 ' /proc/net/tcp
	slow_tcp server s0 0s
}

# The client leaves declining to the server, but does not wait for ever.
case_decline_too_late()
{
	lose_first_link 20s dials_again
	free_second_dial
	finish_on_tcp
}

# The server's first registration times out, long after the client has given up.
case_decline_late()
{
	begin 1
	device_fault s0 withhold
	falls_back
	device_fault s0 clear
	unwire
}

# miss_answer COMMAND...: that connects. The server knows that its CONFIRM LINK has arrived,
# and does not see the answer.
miss_answer()
{
	device_fault c0 withhold
	"$@"
	wait_for "CONFIRM LINK" device_reached s0 send_requests 2
	sleep 0.1
	device_fault s0 withhold
	device_fault c0 clear
}

# miss_delivery COMMAND...: it does not even know that, so declines. The client misses it.
miss_delivery()
{
	device_fault s0 delay 3400000
	"$@"
	wait_for "the server's registration" device_reached s0 send_requests 1
	slow_tcp server s0 20s
	wait_for "the answer" device_reached c0 send_requests 2
}

# The client must not take silence for success.
case_answer_missed()
{
	begin 1
	# shellcheck disable=SC2086 # the steps are words
	miss_answer background steps $NO_ANSWER 1 open 'took<6' $ECHO c.close s.drain=whole,EOF
	finish_on_tcp
}

case_decline_missed()
{
	begin 1
	miss_delivery background dials_again
	device_fault c0 withhold
	free_second_dial
	finish_on_tcp
}

# close_unanswered HOW [fallback]: with no ADD LINK to wait for, the client writes and closes.
close_unanswered()
{
	begin 1
	ip netns exec server sysctl -qw net.smc.smcr_max_links_per_lgr=1
	end_start server.$A server "$(server_addr)" ${2:+"$2"}
	$1 end_start client.$A client "$(server_addr)"
	slow_tcp client c0 8s
	dismiss client.$A send:100
}

case_answer_after_close()
{
	close_unanswered miss_answer
	sleep 5
	device_fault s0 clear
	dismiss server.$A recv:100 recv:1=EOF
}

# Those bytes went over RDMA, so the server must not see TCP end in order.
case_decline_after_close()
{
	close_unanswered miss_delivery fallback
	ask server.$A
	device_fault s0 clear
	dismiss server.$A drain=ECONNRESET
	unwire
}

# The link fails while the server confirms the buffer of C on it.
case_key_under_way()
{
	begin 2 $A $B
	device_fault c0 lose
	ends_start $C
	wait_for "the server's handshake" has 1 groups "role=server.* conns=3 "
	device_fault s0 qp_fatal
	device_fault c0 clear
	converse $C
	expect 2 groups .
	hang_up $A $B $C
}

# The client proposes c0, which looks well, but to which the group has no link.
case_proposed_port_lost()
{
	begin 2 $A
	device_fault c0 lose
	break_link device_fault c0 qp_fatal
	connect_ends $B
	expect 2 groups .
	hang_up $A $B
}

# B is on c1-s1, but the deletion of its key travels on c0-s0. C takes its buffer.
case_key_deletion_lost()
{
	begin 2 $A $B $D
	device_fault c0 lose
	hang_up $B
	fail_link 0
	wait_for "its buffers to be free" has 2 groups "conns=2 .*$OURS"
	connect_ends $C
	fail_link 0
	fail_link 1
	hang_up $A $C $D
}

# The newest buffer comes first in ADD LINK, and the client cannot place its key.
case_key_missing()
{
	begin 2 $A $B
	device_fault c0 swap $FIRST_KEY_AT
	fail_link 1
	fail_link 0
	dismiss client.$B drain=ECONNRESET
	dismiss server.$B drain=ECONNRESET
	buffers_return 1
	hang_up $A
}

# The key in C's CLC confirm is not the one that its CONFIRM RKEY brought.
case_key_garbled()
{
	# Swapping two equal bytes garbles nothing, so have the keys numbered afresh.
	unwire
	modprobe -r "$DEVICE_MODULE"
	begin 1 $A $B
	device_fault s0 swap $KEY_AT $CONFIRM_RKEY
	# Time for the client to prove SMC-R before it is reset.
	slow_tcp client c0 1s
	ends_start $C
	dismiss client.$C drain=ECONNRESET
	slow_tcp client c0 0s
	device_fault s0 clear
	# The server's program was not given that connection as one of TCP, and takes this one.
	rm "$scratch/client.$C"
	end_start client.$C client "$(server_addr)"
	hang_up $A $B $C
}

case_other_byte_order()
{
	begin 2
	device_fault c0 swap $KEY_COUNT_AT
	device_fault s0 swap $KEY_COUNT_AT
	connect_ends $A
	wait_for_two_links
	device_reached s0 faults 1 || die "no bytes were swapped"
	fail_link 0
	hang_up $A
}

# The server takes the client for one of the other byte order, and the count of keys
# reaches the client only if it is in the second byte of its field.
case_answers_in_peer_order()
{
	begin 2
	device_fault s0 swap $LENGTH_AT $CONFIRM_LINK
	device_fault c0 swap $((KEY_COUNT_AT - 1))
	connect_ends $A
	wait_for_two_links
	device_reached s0 faults 1 || die "no bytes were swapped"
	fail_link 0
	hang_up $A
}

# The links are c0-s0 and c1-s0.
begin_asymmetric()
{
	begin 1
	cable_add 1
	port_add SMCCLIENT c1 client
	connect_ends $A
	wait_for "an asymmetric link" has 2 groups "type=asymmetric.*$OURS"
}

# The server's send fails, and its other link is on the same port.
case_same_port()
{
	begin_asymmetric
	broken=$(links_on 0 | grep _c0)
	device_fault c0 lose
	ask server.$A send:100
	wait_for "the broken link to go" has 0 links "$broken"
	ask client.$A recv:100
	hang_up $A
}

# A long message on one link, while ADD LINK waits in the queue of another.
case_long_messages_apart()
{
	begin_asymmetric
	log_expected="$log_expected|dropped a message"
	device_fault c0 withhold
	posted=$(device_counter s0 send_requests)
	port_add SMCSERVER s1 server
	wait_for "ADD LINK" device_reached s0 send_requests $((posted + 1))
	device_fault c1 message 34 8192
	device_fault c0 release
	wait_for_two_links
	fail_link 0
	hang_up $A
}

# The ports are up, but the path is not: as behind a switch that is still learning.
case_path_comes_late()
{
	begin 2 $A
	device_fault c1 lose
	break_link_on 1 device_fault c1 qp_fatal
	wait_for "another to be tried" has 1 links 'device=.*_s1 state=activating'
	wait_for "that to fail" has 0 links 'device=.*_s1 '
	device_fault c1 clear
	wait_for_two_links
	fail_link 0
	hang_up $A
}

# A port that comes up asks for more tries on that path, and a handshake waits for each.
case_tries_in_a_row()
{
	begin 2 $A
	device_fault c1 lose
	break_link_on 1 device_fault c1 qp_fatal
	ip -n client link set c1 down
	ip -n client link set c1 up
	port_wait c1
	port_wait s1
	connect_ends $B
	hang_up $A $B
}

# remove_in_handshake NETDEV: while the first contact's CLC messages are under way.
remove_in_handshake()
{
	begin 1
	slow_tcp client c0 500ms
	slow_tcp server s0 500ms
	background smc_traffic pair "$(server_addr)" 2>/dev/null
	wait_for "the server's accept" has 1 links 'device=.*_s0 state=activating'
	background device_del "$1"
	wait_for "the device to go" has_ended "$pid"
	wait_for "the link groups to go" has 0 groups "$OURS"
}

case_removed_before_accept() { remove_in_handshake c0; }
case_removed_before_confirm() { remove_in_handshake s0; }

# The count of the producer cursor becomes 0x170070.
case_cursor_too_large()
{
	begin 1 $A $B
	device_fault s0 swap $PRODUCER_AT
	ask client.$A send:1000
	ask server.$A drain=ECONNRESET
	device_fault s0 clear
	dismiss server.$A
	dismiss client.$A drain=ECONNRESET
	hang_up $B
}

[ "$SMC_VERSION" = 2 ] || skip_all "needs SMC-Rv2"
run_device_cases "reused_buffer last_data_lost window_update_lost shutdown_meanwhile
		  validation_overtakes completion_lost data_in_doubt confirm_under_way
		  confirm_too_late accept_under_way key_under_way proposed_port_lost
		  key_deletion_lost key_missing other_byte_order answers_in_peer_order
		  same_port long_messages_apart path_comes_late tries_in_a_row
		  removed_before_accept removed_before_confirm cursor_too_large
		  swallowed swallowed_twice swallowed_behind_unread swallowed_and_overwritten
		  swallowed_twice_and_overwritten swallowed_and_idle swallowed_twice_and_idle
		  swallowed_and_closed buffer_freed_meanwhile
		  declines_cross decline_late decline_too_late decline_missed
		  answer_missed answer_after_close decline_after_close key_garbled" "$@"
