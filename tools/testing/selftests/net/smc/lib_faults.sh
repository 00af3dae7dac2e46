# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # it shares variables with the other libraries
# For faults that a connection need not survive. It must still deliver exactly
# what was sent or report an error, and the next connection must work.
# The tests source lib_local.sh first.

# shellcheck source=lib_links.sh
. "${here:?}/lib_links.sh"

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
