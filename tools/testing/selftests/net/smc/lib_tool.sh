# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# shellcheck disable=SC2034 # the tests use the process IDs
# shellcheck disable=SC2086 # the programs are words
# For the tests of smc-wr, the operator's tool, which must be on the PATH.
# They source lib_cases.sh or lib_test_device.sh first.

if ! command -v smc-wr >/dev/null; then
	ktap_print_header
	skip_all "needs smc-wr, from tools/smc-wr"
fi

# exits STATUS COMMAND...: keeps its output for "said" and "never_said".
exits()
{
	exits_wanted=$1
	shift
	exits_found=0
	"$@" >"${scratch:?}/said" 2>&1 || exits_found=$?
	[ "$exits_found" = "$exits_wanted" ] ||
		die "'$*' exited with $exits_found, not $exits_wanted: $(cat "$scratch/said")"
}

# tool STATUS NAMESPACE ARGUMENTS...: an empty namespace is ours.
tool()
{
	tool_status=$1 tool_namespace=$2
	shift 2
	exits "$tool_status" in_ns "$tool_namespace" smc-wr "$@"
}

# unprivileged STATUS NAMESPACE ARGUMENTS
unprivileged()
{
	exits "$1" in_ns "$2" su -s /bin/sh nobody -c "$(command -v smc-wr) $3"
}

# said PATTERN...
said()
{
	for pattern in "$@"; do
		grep -q -e "$pattern" "$scratch/said" ||
			die "expected '$pattern' in: $(cat "$scratch/said")"
	done
}

never_said()
{
	! grep -q -e "$1" "$scratch/said" || die "did not expect '$1' in: $(cat "$scratch/said")"
}

# Two namespaces and a cable, with nothing of RDMA or SMC.
wire_bare()
{
	unwire
	namespace_add client
	namespace_add server
	ip -n client link add c0 type veth peer name s0 netns server
	ip -n client addr add "$SUBNET.1/24" dev c0
	ip -n server addr add "$(server_addr)/24" dev s0
	ip -n client link set c0 up
	ip -n server link set s0 up
}

ECHO_PORT=7611
# Ordinary TCP programs, which know nothing of SMC: an echo server on every address, and
# clients that send it 1000 bytes, once, or again after SIGUSR1.
SERVE="smc_steps tcp s@:::$ECHO_PORT 1 serve"
ONCE="smc_steps tcp c@$(server_addr):$ECHO_PORT 1 call close"
HOLD="smc_steps tcp c@$(server_addr):$ECHO_PORT 1 call hold echo"

# start NAME PATTERN COMMAND...: in the background, until it has printed that
# to $scratch/NAME. Sets $pid.
start()
{
	start_output=$scratch/$1 start_pattern=$2
	shift 2
	: >"$start_output"
	pid=
	background "$@" >>"$start_output" 2>&1
	poll_until "$WAIT_SECONDS" grep -q -e "$start_pattern" "$start_output" ||
		die "'$*' said only: $(cat "$start_output")"
}

# ended STATUS NAME PID: keeps the output of what "start" started for "said".
ended()
{
	ended_status=0
	reap "$3" || ended_status=$?
	cp "$scratch/$2" "$scratch/said"
	[ "$ended_status" = "$1" ] ||
		die "$2 exited with $ended_status, not $1: $(cat "$scratch/said")"
}

# An echo server over SMC, on every address of the server's namespace.
echo_server()
{
	start server ready ip netns exec server smc-wr run --exec -- $SERVE
	server_pid=$pid
}

# hold COUNT [ADDRESS]: connections that have each carried a message.
hold()
{
	start holder ready ip netns exec client smc-wr run -- \
		smc_steps tcp "c@${2:-$(server_addr)}:$ECHO_PORT" "$1" call hold echo
	holder_pid=$pid
}

# Each carries another message, and closes.
release()
{
	kill -USR1 "$holder_pid"
	ended 0 holder "$holder_pid"
}

# connects smc|tcp [ADDRESS]: a new connection of the client's goes that way.
connects()
{
	connects_status=0
	[ "$1" = smc ] || connects_status=1
	tool $connects_status client run --strict -- \
		smc_steps tcp "c@${2:-$(server_addr)}:$ECHO_PORT" 1 call close
	said "$((1 - connects_status)) of 1 connection used SMC-R,"
}

# follow NAMESPACE [PREFIX]: runs the first remedy that was said, as printed.
follow()
{
	remedy=$(sed -n "s/^.*mend: ${2:-}//p" "$scratch/said" | head -n 1)
	[ -n "$remedy" ] || die "no remedy with '${2:-}' in: $(cat "$scratch/said")"
	exits 0 in_ns "$1" sh -c "$remedy"
}

# Takes a namespace's set-up back, also after a failure.
undo_on_exit()
{
	on_exit "in_ns '$1' smc-wr setup --undo --force >/dev/null || :"
}

set_up_soft_roce()
{
	wire_bare
	for side in client server; do
		undo_on_exit $side
		tool 0 $side setup --soft-roce
	done
	echo_server
}
