# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # the libraries and the tests share variables
# Breaks links under load, and judges what becomes of the connections.

# --- With a spare link, they must survive.

# Keeps RDMA WRITEs in flight both ways, on every connection.
start_duplex()
{
	load_start --mode duplex --conns 4 --size 1,4097,32769 --count 2
}

wait_for_two_links()
{
	wait_for "a second link" has 2 groups "type=symmetric .*$OURS"
	wait_for "both links to be active" has 4 links 'device=.*_[cs][01] state=active'
}

two_links_under_load()
{
	rewire 2
	start_duplex
	wait_for_two_links
	expect 4 links 'device=.*_[cs][01] state=active conns=[1-9]'
}

# port_down NAMESPACE NETDEV: one end of the first cable. The C layer can then wait
# for ever for the other end's sends, which rxe never gives up on.
port_down()
{
	ip -n "$1" link set "$2" down
	[ "${layer:?}" = c ] || return 0
	ip -n client link set c0 down
	ip -n server link set s0 down
}

# links_on 0|1: patterns for both ends of the link on that cable, and no later one.
links_on()
{
	smc_ctl links | sed -n "s/^\(.* device=.*_[cs]$1 \).*/\1/p" | grep .
}

# break_link_on 0|1 COMMAND...: runs it, and waits until the link on that cable has gone.
break_link_on()
{
	broken=$(links_on "$1")
	shift
	"$@"
	wait_for "the broken link to go" has 0 links "$broken"
}

break_link() { break_link_on 0 "$@"; }

# failover COMMAND...: the command breaks the link c0-s0.
failover()
{
	two_links_under_load
	link_breaks="_[cs]0.*(non-flush error status|taking the link down)"
	log_expected="${log_expected:+$log_expected|}$link_breaks"
	# SMC may try a new link from the good side to the broken one.
	log_expected="$log_expected|$PEER_WENT_FIRST"
	survivor=$(links_on 1)
	break_link "$@"
	wait_for "the connections to move" has 2 links 'device=.*_[cs]1 state=active conns=4'
	load_finish faulty
	expect 2 links "$survivor"
}

# relink 0|1 COMMAND...: the command breaks the link on that cable, but leaves its
# ports up. Waits until another has taken its place.
relink()
{
	break_link_on "$@"
	wait_for_two_links
}

# --- Without, they must deliver exactly what was sent or report an error, and the next
# connection must work.

: "${SMC_SEED:=1}"
STORM_PORT=7611
LOG_FAULTY='taking the link down|non-flush error status|callbacks suppressed'

# What smc_traffic says of a reset. An end that cannot send its receipt has seen an EOF.
MET_RESET='(send|recv) at offset [0-9]+|cannot receive the receipt|no clean end'
MET_RESET="connection [0-9]+: ($MET_RESET): (Connection reset by peer|Broken pipe)\$"
MET_RESET="$MET_RESET|connection [0-9]+: shutdown: Transport endpoint is not connected\$"

# roll N: sets $rolled to a number below N, which SMC_SEED decides.
roll()
{
	SMC_SEED=$(((SMC_SEED * 1103515245 + 12345) % 2147483648))
	rolled=$((SMC_SEED / 65536 % $1))
}

# dawdle MILLISECONDS: sleeps for up to that long.
dawdle()
{
	roll "$1"
	sleep "$((rolled / 1000)).$(printf %03d $((rolled % 1000)))"
}

# doomed_load OPTIONS...: like load_start, for a load that load_outcome ends.
doomed_load()
{
	log_expected=$LOG_FAULTY
	on_exit "sed 's/^/the load said: /' ${scratch:?}/complaints"
	load_start "$@" 2>"$scratch/complaints"
}

# complaints_are PATTERN: there are some, and each of them matches.
complaints_are()
{
	grep -q . "$scratch/complaints" || die "it failed without a word"
	! grep -vE "$1" "$scratch/complaints" >&2 || die "that is no error of the socket's"
}

# The load ends well, or meets a reset. A stream that just ends has lost bytes in silence.
load_outcome()
{
	load_stop || complaints_are "$MET_RESET"
}

# storm_start CONNECTIONS: each is made, used once and closed, again and again.
storm_start()
{
	log_expected=$LOG_FAULTY
	# While c0 is out, a SYN gets c1's address, which s0 never reaches. Let that fail soon.
	ip netns exec client sh -c 'echo 3 >/proc/sys/net/ipv4/tcp_syn_retries'
	echo "a request that has to come back whole" >"$scratch/text"
	set -- "$(server_addr)" --port $STORM_PORT --conns "$1" --mode texts \
		--request-file "$scratch/text" --reply-file "$scratch/text"
	background ip netns exec server smc_traffic server "$@" >"$scratch/server"
	storm_server=$pid
	wait_for "the server" test -s "$scratch/server"
	background ip netns exec client smc_traffic client "$@" --per-conn 1 --faulty \
		--seconds 0.1 --until "$scratch/calm"
	storm_client=$pid
}

storm_stop()
{
	: >"$scratch/calm"
	reap "$storm_client"
	kill "$storm_server" || die "the server has died"
	reap "$storm_server" 2>/dev/null || :
	forget_peers
	next_connection_works
	wait_for "the connections to close" is_idle SMC

	# A handshake that lost its link may have tried again with SMC-Rv1.
	for link in $(seq 0 $(($(wired_links) - 1))); do
		ip -n client link set "c$link" down
	done
	wait_for "the link groups to go" has 0 groups "$OURS"
}

# flap 0|1: takes a cable out until SMC has noticed, and puts it back.
flap()
{
	ip -n client link set "c$1" down
	wait_for "the links to go" has 0 links "device=.*_[cs]$1 "
	ip -n client link set "c$1" up
	port_wait "c$1"
	port_wait "s$1"
}

next_connection_works()
{
	smc_traffic pair "$(server_addr)" --port 7612 --size 1,4097
}

# may_not_connect OPTIONS...: a connection works, falls back to TCP or is refused.
may_not_connect()
{
	smc_traffic pair "$(server_addr)" "$@" 2>"$scratch/complaints" && return
	forget_peers
	complaints_are "is TCP|: (connect|accept): |does not list|: (an|no) allocation failed\$"
}
