#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Closing and resets: a reader gets every byte and then EOF, or it gets an error.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

pin_rmb_size

# No end is in sight. Reading alone may not show that: it lets the rest through.
UNENDED=IN,OUT

clients_are_freed()
{
	if is_smcd; then
		# Its groups hold the ends of both sides.
		[ "$(smc_ctl groups | awk -F'[ =]' '{ ends += $4 } END { print ends }')" = \
		  "$(ip netns exec server smc_ctl sockets | grep -c mode=SMC-D)" ]
	else
		has 1 groups 'conns=0 .*pnetid=SMCCLIENT'
	fi
}

case_late_reader()
{
	wire_shared
	for ending in close exit shut_wr shut_rdwr; do
		as_on_tcp open c.fill c.$ending 'took<1.5' pause:3 s.poll=$UNENDED \
			s.drain=whole,EOF s.error
	done
	as_on_tcp open s.fill s.close pause:3 c.poll=$UNENDED c.drain=whole,EOF
	as_on_tcp c.connect c.fill c.exit pause:3 s.accept s.poll=$UNENDED s.drain=whole,EOF
	as_on_tcp open c.cork c.send:10 c.exit s.drain=whole,EOF
}

case_half_closed()
{
	wire_shared
	as_on_tcp open s.shut_wr c.recv:1=EOF c.fill c.exit pause:1 s.poll=$UNENDED \
		s.drain=whole,EOF
	as_on_tcp open c.fill c.shut_wr c.send:1=EPIPE s.fill s.shut_wr pause:3 \
		c.drain=whole,EOF c.close s.drain=whole,EOF s.error
}

case_read_after_shutdown()
{
	wire_shared
	as_on_tcp open s.send:10 c.await:IN c.shut_rdwr s.recv:1=EOF s.error c.drain=whole,EOF
	as_on_tcp open s.send:10 s.close c.await:RDHUP pause:0.3 c.shut_rdwr c.drain=whole,EOF
}

case_reset()
{
	wire_shared
	set -- open c.send:10 s.await:IN s.send:10 s.close c.await:HUP
	as_on_tcp "$@" c.poll=$RESET c.drain=whole,ECONNRESET c.poll=IN,OUT,HUP,RDHUP \
		c.recv:1=EOF c.send:1=EPIPE c.shut_wr=ENOTCONN
	as_on_tcp "$@" c.send:1=ECONNRESET c.send:1=EPIPE c.error
	as_on_tcp "$@" c.error=ECONNRESET c.error c.drain=whole,EOF
}

case_reset_half_closed()
{
	wire_shared
	as_on_tcp open c.send:10 c.shut_wr s.await:RDHUP s.fill s.close c.await:ERR \
		c.drain=part,ECONNRESET
	as_on_tcp open s.shut_wr c.send:10 s.await:IN s.close c.await:HUP c.recv:1=EOF \
		c.error=EPIPE
}

# Neither end is left waiting for the other.
case_reader_aborts()
{
	wire_shared
	for ending in c.close "c.shut_wr c.close" c.shut_rdwr; do
		# shellcheck disable=SC2086 # the steps are words
		as_on_tcp open c.fill $ending s.close pause:0.2
	done
}

case_data_for_the_closed()
{
	wire_shared
	as_on_tcp open s.close c.await:RDHUP c.poll=IN,OUT,RDHUP c.send:1 c.await:HUP \
		c.poll=$RESET c.recv:1=EOF c.send:1=EPIPE
	as_on_tcp open c.fill c.close s.send:1 s.await:HUP s.drain=part,ECONNRESET
}

case_linger()
{
	wire_shared
	as_on_tcp open c.fill c.linger:0 c.close 'took<1.5' s.await:HUP s.drain=part,ECONNRESET
	as_on_tcp open c.fill c.linger:3 c.close 'took>2.9' s.drain=whole,EOF
	as_on_tcp open c.fill c.linger:30 c.exit 'took<10' s.drain=whole,EOF
	as_on_tcp open c.send:10 c.linger:30 c.close 'took<10' s.drain=whole,EOF
	as_on_tcp l.linger:1 open s.fill s.close 'took>0.9' c.drain=whole,EOF
}

case_not_accepted()
{
	wire_shared
	as_on_tcp c.connect pause:0.5 l.close c.await:HUP c.recv:1=ECONNRESET
	as_on_tcp c.connect c.send:10 c.linger:0 c.close pause:0.5 s.accept \
		s.drain=whole,ECONNRESET
}

# The server's application stays, and never looks at its sockets.
case_closed_end_is_freed()
{
	wire_shared
	for ending in c.close "c.linger:0 c.close" "s.shut_wr s.send:1=EPIPE c.linger:0 c.close"; do
		# shellcheck disable=SC2086 # the steps are words
		steps_start smcr 1 open $ending stop
		poll_until 4 clients_are_freed || die "'$ending' lingers"
		steps_finish
	done
}

case_abandoned_connects()
{
	wire_shared
	steps smcr 1 open
	steps_start smcr 40 c.abandon:2000 stop
	wait_for "the client's sockets to go" clients_are_freed
	! ip netns exec server smc_ctl sockets | grep 'state=1 mode=SMC-' ||
		die "the server takes those for connected"
	steps_finish
	wait_for "the connections to go" is_idle SMC
}

# The server's socket goes before it has the CLC confirm. On SMC-D the client's close
# is a write to the buffer that it was offered, and nobody answers it.
case_server_left()
{
	wire_shared
	steps smcr 1 open
	wait_for "the connection to go" is_idle SMC
	tc -n client qdisc add dev c0 root netem delay 1s
	steps_start smcr 1 c.connect stop c.close
	late=$stepper
	ip netns exec server ss -tK state established >/dev/null
	tc -n client qdisc del dev c0 root

	steps_start smcr 1 open stop s.poll=OUT c.send:10 c.close s.drain=whole,EOF
	other=$stepper
	stepper=$late
	steps_finish
	stepper=$other
	steps_finish
	wait_for "the connections to go" is_idle SMC
}

case_orphan_limit()
{
	wire_shared
	set_for_case $PARAMETERS/max_orphans 2
	for _ in 1 2; do
		steps_start smcr 2 open c.fill c.close stop s.drain=whole,EOF
		steps smcr 1 open c.fill c.close s.await:HUP s.drain=part,ECONNRESET
		steps smcr 8 open c.send:1000 c.close s.drain=whole,EOF
		steps_finish
	done
}

# With this, TCP gives up on an orphan after 2.4 s without progress.
IMPATIENT=c.rto_max:1000
CUT_SHORT=s.drain=part,ECONNRESET

case_orphan_is_reset()
{
	wire_shared
	for ending in c.close c.exit "c.shut_wr c.close" "c.shut_rdwr c.close" "s.shut_wr c.close" \
		      "c.linger:1 c.close" "c.close pause:1 s.recv:20000"; do
		# shellcheck disable=SC2086 # the steps are words
		as_on_tcp open $IMPATIENT c.fill $ending pause:4 $CUT_SHORT
	done
	as_on_tcp open c.user_timeout:2000 c.fill c.close pause:4 $CUT_SHORT
	# It goes without the help of the peer's application.
	steps_start smcr 1 open $IMPATIENT c.fill c.close stop $CUT_SHORT
	poll_until 5 clients_are_freed || die "the orphan lingers"
	steps_finish
}

case_orphan_is_spared()
{
	wire_shared
	as_on_tcp open $IMPATIENT c.fill c.close pause:1 s.drain=whole,EOF
	as_on_tcp open $IMPATIENT c.send:1000 c.close pause:4 s.drain=whole,EOF
	as_on_tcp open $IMPATIENT c.fill c.shut_wr pause:4 s.drain=whole,EOF
	# Each sip opens the window, and together they leave some data unsent.
	sip="pause:1 s.recv:40000"
	# shellcheck disable=SC2086 # the steps are words
	as_on_tcp c.sndbuf:524288 l.rcvbuf:16384 open $IMPATIENT c.fill c.close \
		$sip $sip $sip $sip $sip s.poll=$UNENDED s.drain=whole,EOF
}

case_orphan_retries()
{
	wire_shared
	retries=/proc/sys/net/ipv4/tcp_orphan_retries
	on_exit "ip netns exec client sh -c 'echo 0 >$retries'"
	ip netns exec client sh -c "echo 7 >$retries"
	as_on_tcp open $IMPATIENT c.fill c.close pause:4 s.drain=whole,EOF
	as_on_tcp open $IMPATIENT c.fill c.close pause:8 $CUT_SHORT
}

# across_group_end STEP...: the link group ends at the "stop".
across_group_end()
{
	rewire 1
	steps_start smcr 1 "$@"
	end_groups
	steps_finish
}

case_group_ends()
{
	across_group_end open c.send:10 s.await:IN stop s.await:HUP s.poll=$RESET \
		s.drain=whole,ECONNRESET s.recv:1=EOF c.await:HUP c.send:1=ECONNRESET c.send:1=EPIPE
	across_group_end open c.fill c.close stop s.await:HUP s.drain=part,ECONNRESET
}

case_whole_stream_outlives_group()
{
	across_group_end open c.send:1000 c.close s.await:RDHUP stop pause:1 s.drain=whole,EOF \
		s.error
	across_group_end c.connect c.send:1000 c.close pause:1 stop pause:1 s.accept \
		s.drain=whole,EOF
}

case_failover_while_closing()
{
	rewire 2
	steps_start smcr 4 open c.fill c.close stop s.poll=$UNENDED s.drain=whole,EOF
	wait_for "a second link" has 4 links 'device=.*_[cs][01] state=active conns=[1-9]'
	log_expected=$LOG_FAULTY
	ip -n client link set c0 down
	wait_for "the connections to move" has 2 links 'device=.*_[cs]1 state=active conns=4'
	steps_finish
}

switches()
{
	sed -n 's/^ctxt //p' /proc/stat
}

# Each end waits for its turn to delete its key. A turn must not wake all who wait.
case_many_at_once()
{
	rewire 1
	steps_start smcr 200 open stop c.close s.close
	# So that all of them wait, as they do on the slower rxe.
	[ "$SMC_DEVICE" = rxe ] || device_fault c0 delay 2000
	before=$(switches)
	steps_finish
	wait_for "the connections to close" has 2 groups "conns=0 .*$OURS"
	each=$((($(switches) - before) / 200))
	[ "$each" -lt 70 ] || die "$each context switches a connection"
}

cases="read_after_shutdown reset reader_aborts not_accepted closed_end_is_freed
       abandoned_connects"
# These need unsent data, and there the sender writes straight into the reader's buffer.
[ "$SMC_DEVICE" = dibs-lo ] ||
	cases="$cases late_reader half_closed reset_half_closed data_for_the_closed linger
	       orphan_limit orphan_is_reset orphan_is_spared orphan_retries"
if is_smcd; then
	cases="$cases server_left"
else
	cases="$cases group_ends whole_stream_outlives_group failover_while_closing many_at_once"
fi
run_cases "$cases" "$@"
