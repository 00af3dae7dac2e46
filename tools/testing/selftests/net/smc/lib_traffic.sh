# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # the libraries and the tests share variables
# Runs smc_traffic and smc_steps for the tests.

: "${SMC_SCALE:=1}"
case $SMC_SCALE in
0* | *[!0-9]*) die "SMC_SCALE must be a whole number above 0, not '$SMC_SCALE'" ;;
esac

KIB=1024
MIB=$((1024 * KIB))
# Each side of the sizes of a message buffer, a packet, and the socket buffers.
EDGE_SIZES=1,2,3,47,48,49,1023,1024,1025,4095,4096,4097,16385,65535,65536,65537,131073
# A command, such as chrt or taskset, that is to start a load or an end.
launcher=

# Prints a volume divided by SMC_SCALE, rounded up.
scaled()
{
	echo $((($1 + SMC_SCALE - 1) / SMC_SCALE))
}

# traffic OPTIONS...: both ends, in the namespaces, with no fault expected.
traffic()
{
	counters_mark
	smc_traffic pair "$(server_addr)" "$@"
	counters_check local
}

is_ready()
{
	[ ! -e "${scratch:?}/ready" ] || return 0
	kill -0 "$1" 2>/dev/null || die "the load ended before it was under way"
	return 1
}

# load_start OPTIONS...: returns once every connection is carrying traffic.
load_start()
{
	rm -f "$scratch/ready" "$scratch/stop"
	counters_mark
	# Nice, or its many threads would leave the test no time to act.
	# shellcheck disable=SC2086 # they are words
	background $launcher nice smc_traffic pair "$(server_addr)" --ready "$scratch/ready" \
		--until "$scratch/stop" "$@"
	load_pid=$pid
	wait_for "the load to start" is_ready "$load_pid"
}

# Every connection does --count more passes, and ends.
load_stop()
{
	: >"$scratch/stop"
	reap "$load_pid"
}

# load_finish local|faulty
load_finish()
{
	load_stop
	counters_check "$1"
}

# --- smc_steps with both ends

# All that poll() says of a connection that was reset.
RESET=IN,OUT,ERR,HUP,RDHUP
ECHO="c.send:1000 s.recv:1000 s.send:1000 c.recv:1000"

# steps CARRIER CONNECTIONS STEP...: $steps_at can name another place than the server.
steps()
{
	steps_carrier=$1
	shift
	smc_steps "$steps_carrier" "${steps_at:-$(server_addr)}" "$@"
}

# as_on_tcp STEP...: TCP shows that the steps expect the right thing.
as_on_tcp()
{
	steps tcp 1 "$@"
	steps smcr 1 "$@"
	wait_for "the connection to go" is_idle SMC
}

has_stopped()
{
	! has_ended "$1" || die "the steps ended before their 'stop'"
	grep -qs '^State:.T' "/proc/$1/status"
}

# steps_start CARRIER CONNECTIONS STEP...: returns at the first "stop". Sets $stepper.
steps_start()
{
	steps_carrier=$1
	shift
	background smc_steps "$steps_carrier" "${steps_at:-$(server_addr)}" "$@"
	stepper=$pid
	wait_for "the steps to stop" has_stopped "$stepper"
}

# Goes on to the next "stop".
steps_continue()
{
	kill -CONT "$stepper"
	wait_for "the steps to stop" has_stopped "$stepper"
}

steps_finish()
{
	kill -CONT "$stepper"
	reap "$stepper"
}

end_groups()
{
	log_expected=$LOG_FAULTY
	ip -n client link set c0 down
	wait_for "the link groups to go" has 0 groups "$OURS"
}

# Leaves a stopped process for each state that a connection can rest in.
hold_every_state()
{
	while read -r state; do
		# shellcheck disable=SC2086 # the steps are words
		steps_start smcr 1 $state stop
	done <<-END
		open
		open c.fill s.fill
		open c.shut_wr
		open c.shut_wr s.shut_wr
		open c.shut_rdwr
		open c.fill c.shut_wr
		open c.fill c.close
		open s.shut_wr c.fill c.close
		open c.send:1 c.close
		open c.linger:0 c.close
		c.connect c.send:1
		c.connect c.fill c.close
	END
}

# --- An smc_steps at each end. An end is called ROLE.PORT, as in client.7620.

steps_asked=0

# end_said END WORD
end_said()
{
	! grep -qx "$2" "${scratch:?}/$1.out" || return 0
	! has_ended "$(cat "$scratch/$1.pid")" || die "$1 has failed"
	return 1
}

# end_start END NAMESPACE ADDR [tcp|fallback]: it connects in the background.
end_start()
{
	mkfifo "$scratch/$1"
	case $1 in
	client.*) end_place=c@$3:${1#*.} ;;
	*) end_place=s@$3:${1#*.} ;;
	esac
	# Held open from the start, or the FIFO would drop the first steps.
	# shellcheck disable=SC2086 # they are words
	background ${2:+ip netns exec "$2"} $launcher smc_steps "${4:-smcr}" "$end_place" 1 \
		say:started meet "from:$scratch/$1" >"$scratch/$1.out" 3<>"$scratch/$1"
	echo "${pid:?}" >"$scratch/$1.pid"
	wait_for "$1 to start" end_said "$1" started
}

# tell END STEP...: does not wait, not even for an end that has gone.
tell()
{
	told=$1
	shift
	echo "$*" 1<>"$scratch/$told"
}

# ask END [STEP...]: waits until it is connected, and has taken all its steps.
ask()
{
	steps_asked=$((steps_asked + 1))
	tell "$@" "say:$steps_asked"
	wait_for "$*" end_said "$1" "$steps_asked"
}

# dismiss END [STEP...]: its last steps.
dismiss()
{
	tell "$@" close quit
	reap "$(cat "$scratch/$1.pid")"
}

# The rest is for both ends on this machine.

ends_start()
{
	end_start "server.$1" server "$(server_addr)"
	end_start "client.$1" client "$(server_addr)"
}

# converse PORT...: each connection carries a little, both ways.
converse()
{
	for steps_port; do
		tell "server.$steps_port" recv:5000 send:5000
		ask "client.$steps_port" send:5000 recv:5000
	done
}

# connect_ends PORT...
connect_ends()
{
	for steps_port; do
		ends_start "$steps_port"
		converse "$steps_port"
	done
}

# hang_up PORT...: each still works, and then ends in order.
hang_up()
{
	for steps_port; do
		converse "$steps_port"
		tell "client.$steps_port" shut_wr
		dismiss "server.$steps_port" recv:1=EOF
		dismiss "client.$steps_port" recv:1=EOF
	done
}
