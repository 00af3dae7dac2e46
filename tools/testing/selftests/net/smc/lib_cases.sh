# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # the libraries and the tests share variables
# What every test sources. Runs its cases and reports them in KTAP. A case NAME is a
# function case_NAME. It runs in a subshell under "set -e", on the right layer, and
# must leave the kernel log clean.

# shellcheck source=lib_wire.sh
. "$here/lib_wire.sh"
# shellcheck source=lib_setup.sh
. "$here/lib_setup.sh"
# shellcheck source=lib_traffic.sh
. "$here/lib_traffic.sh"
# shellcheck source=lib_faults.sh
. "$here/lib_faults.sh"

# Installing puts a copy beside us.
ktap_helpers=$here/ktap_helpers.sh
[ -e "$ktap_helpers" ] || ktap_helpers=$here/../../kselftest/ktap_helpers.sh
# shellcheck source=/dev/null
. "$ktap_helpers"

skip_all()
{
	ktap_skip_all "$1"
	exit "${KSFT_SKIP:?}"
}

check_machine()
{
	[ "$(id -u)" = 0 ] || skip_all "needs root"
	for tool in ip rdma modprobe; do
		command -v "$tool" >/dev/null || skip_all "needs $tool"
	done
	load_modules || skip_all "needs the modules $DEVICE_MODULE, smc and smc_diag"

	case ${SMC_LAYER:-c} in
	c | rust) layer=${SMC_LAYER:-$(loaded_layer)} || exit 1 ;;
	*) die "SMC_LAYER must be c or rust, not '$SMC_LAYER'" ;;
	esac
}

# Reading the symbols is slow, so this does it once for each load of the module.
find_layer()
{
	module_found=$(ls -di /sys/module/smc 2>&1)
	[ "$module_found" != "${module_known:-}" ] || return 0
	layer_found=$(loaded_layer) && module_known=$module_found
}

check_layer()
{
	find_layer
	[ "$layer_found" = "$1" ] || die "the layer is $layer_found, not $1"
}

check_version()
{
	! smc_ctl groups | grep 'pnetid=SMC' | grep -v " version=$SMC_VERSION " ||
		die "those link groups are not SMC-Rv$SMC_VERSION"
}

# on_exit COMMAND: runs it when the case ends, however that is.
on_exit()
{
	exit_commands="$1; $exit_commands"
}

case_body()
{
	exit_commands=stop_background
	trap 'eval "$exit_commands"' EXIT
	set -e
	log_mark "$1"
	check_layer "$layer"
	# Most cases prove that each connection is SMC-R, however short.
	on_exit "short_conns_on_tcp $(cat "$SHORT_CONNS" 2>/dev/null || echo 1)"
	short_conns_on_tcp 0
	"case_$1"
	check_version
	log_check
}

# A shell ignores "set -e" inside a condition, so this must not be in one.
run_case()
{
	rm -f "$scratch"/*
	find_layer 2>/dev/null
	(case_body "$1") >"$scratch/output" 2>&1
	case_status=$?
	sed 's/^/# /' "$scratch/output"
	if [ "$case_status" = 0 ]; then
		ktap_test_pass "$1"
	else
		ktap_test_fail "$1"
	fi
}

# run_cases "ALL NAMES" [CHOSEN NAMES...]
# The case "teardown" always comes last: taking links down is under test too.
run_cases()
{
	all_cases=$1
	shift
	for name in "$@"; do
		command -v "case_$name" >/dev/null || die "no case '$name' among: $all_cases"
	done
	# shellcheck disable=SC2086 # the names are words
	[ $# != 0 ] || set -- $all_cases

	ktap_print_header
	check_machine
	scratch=$(mktemp -d) || exit 1
	trap 'rm -rf "$scratch"' EXIT
	ktap_set_plan $(($# + 1))
	ktap_print_msg "layer: $layer, device: $SMC_DEVICE, SMC-Rv$SMC_VERSION, scale: 1/$SMC_SCALE"
	for name in "$@" teardown; do
		run_case "$name"
	done
	ktap_finished
}

# --- Processes

background_pids=

# background COMMAND...: sets $pid. The end of the case kills what is left.
background()
{
	"$@" &
	pid=$!
	background_pids="$background_pids $pid"
}

# reap PID: waits for a background process, and returns its status.
reap()
{
	reap_status=0
	wait "$1" || reap_status=$?
	background_pids=$(echo "$background_pids " | sed "s/ $1 / /")
	return "$reap_status"
}

# has_ended PID
has_ended()
{
	! grep -qs '^State:.[^Z]' "/proc/$1/status"
}

stop_background()
{
	for pid in $background_pids; do
		kill -9 "$pid" 2>/dev/null || :
	done
}

# must_fail PATTERN COMMAND...: it exits with 1, and says why.
must_fail()
{
	fail_pattern=$1
	shift
	fail_status=0
	("$@") >"$scratch/failure" 2>&1 || fail_status=$?
	if [ "$fail_status" != 1 ] || ! grep -q "$fail_pattern" "$scratch/failure"; then
		die "expected '$fail_pattern', got status $fail_status: $(cat "$scratch/failure")"
	fi
}

# --- The kernel's complaints about a case

# What net/smc reports at warning level when all is well.
LOG_ROUTINE='(adding|removing) ib device|pnetid|link (added|removed)'
LOG_ROUTINE="$LOG_ROUTINE|smc(_ib|_pnet|_llc_link|r_lgr)_[a-z_]*: [0-9]* callbacks suppressed"
# hns repeats what the layer says of a peer that does not answer.
LOG_ROUTINE="$LOG_ROUTINE|hns_[cs][01]: error cqe status 0x15|get_cqe_status: .* suppressed"
# The C layer moves the QP of a refused second link from RESET to ERR.
LOG_ROUTINE_C='rxe_modify_qp: returned err = -22'
# A case that injects a fault adds what that fault may log.
log_expected=

# log_mark NAME
log_mark()
{
	log_marker="smc selftest $$: $1."
	log_taint=$(cat /proc/sys/kernel/tainted)
	echo "<6>$log_marker" >/dev/kmsg
}

# Prints the log from the mark on. Under emulation, to match all of it takes a second.
log_since_mark()
{
	dmesg -r | awk -v marker="$log_marker" '
		index($0, marker) { kept = 0 }
		{ lines[++kept] = $0 }
		END { for (i = 1; i <= kept; i++) print lines[i] }'
}

# Prints errors and splats since the mark, and warnings about SMC or RDMA. Other
# warnings are left out: a busy host makes its guests warn about their clocks.
# So are KCSAN's reports of races between two functions outside the layer.
log_complaints()
{
	log_since_mark | awk -v allowed="$1" '
		BEGIN { level = 7 }
		/BUG: KCSAN:/ { in_race = !/ (smc_wr_|_R|rust_helper_)/ }
		/ ==========/ { in_race = 0; next }
		in_race || $0 ~ allowed { next }
		/^<[0-9]+>/ { level = substr($0, 2, index($0, ">") - 2) % 8 }
		level < 4 || /WARNING:|BUG:|Call Trace:/ ||
		level == 4 && /smc|SMC|rxe|hns|ib_test|infiniband|rust/ { found = found $0 "\n" }
		END { printf "%s", found }'
}

# log_check [PATTERN]: with that allowed too.
log_check()
{
	log_allowed=$LOG_ROUTINE${log_expected:+|$log_expected}${1:+|$1}
	[ "${layer:?}" != c ] || log_allowed="$log_allowed|$LOG_ROUTINE_C"
	log_found=$(log_complaints "$log_allowed")
	[ -z "$log_found" ] || die "the kernel log is not clean:
$log_found"

	# Bad page, oops, warning and soft lockup: these outlast a log that wraps.
	[ $(($(cat /proc/sys/kernel/tainted) & ~log_taint & 0x42a0)) = 0 ] ||
		die "the kernel became tainted"
}

# log_excuse PATTERN: checks the log so far with that allowed, and starts anew.
log_excuse()
{
	log_check "$1"
	log_marker="$log_marker."
	echo "<6>$log_marker" >/dev/kmsg
}

# --- The Rust layer's counters. The C layer has none.

# counter_total NAME...: their sum over every device.
counter_total()
{
	smc_ctl wr devices | tr ' ' '\n' | awk -F = -v names=" $* " '
		index(names, " " $1 " ") { sum += $2 }
		END { print sum + 0 }'
}

counters_mark()
{
	[ "${layer:?}" = rust ] || return 0
	counters_before=$(smc_ctl wr devices)
}

# Fails unless the counters hold together, and leaves why in $counters_verdict.
counters_agree()
{
	counters_verdict=$({ echo "$counters_before"; echo now; smc_ctl wr devices; } |
			   awk -v scope="$1" -f "${here:?}/counters.awk")
}

# counters_check local|peer|faulty: see counters.awk. The last messages of a
# close may be under way, so this waits for the counters to agree.
counters_check()
{
	[ "$layer" = rust ] && ! is_smcd || return 0
	poll_until 10 counters_agree "$1" || die "wrong counters: $counters_verdict"
}

# gauges devices|links NAME [NETDEV]: its value for each of those, of the wiring's devices.
gauges()
{
	smc_ctl wr "$1" | sed -n "/^[^ ]*_${3:-[cs][01]} /s/.* $2=\([^ ]*\).*/\1/p"
}

# expect_gauge devices|links NAME VALUE
expect_gauge()
{
	[ "$layer" = c ] || [ "$(gauges "$1" "$2" | sort -u)" = "$3" ] ||
		die "$2 is not $3, but $(gauges "$1" "$2" | xargs)"
}

# counters_of devices|links NETDEV: their counters alone, as "name value" lines.
counters_of()
{
	smc_ctl wr "$1" | sed -n "/^[^ ]*_$2 /s/.* send_requests=/send_requests=/p" | tr ' =' '\n '
}

# --- One side of a test between two machines

# How long the other machine may take to boot.
MEETING_SECONDS=300

# read_peer_arguments "$@": sets $role, $netdev, $address and $server.
read_peer_arguments()
{
	case $#:${1:-} in
	3:server) server=${3%/*} ;;
	4:client) server=$4 ;;
	*)
		echo "usage: ${0##*/} server NETDEV ADDR/LEN" >&2
		echo "       ${0##*/} client NETDEV ADDR/LEN SERVER_ADDR" >&2
		exit 2
		;;
	esac
	role=$1
	netdev=$2
	address=$3
}

# By a function that our failover has.
is_stock()
{
	! grep -q ' smcr_cdc_resume.*\[smc]' /proc/kallsyms
}

# first_contact COMMAND...: with $launcher set for a program that makes a link group.
# A stock client drops CONFIRM LINK if a worker gets to that first, and then falls back.
# On one CPU, no worker can pass a real-time task.
first_contact()
{
	[ "$role" = server ] || ! is_stock || launcher="chrt --fifo 1"
	"$@"
	launcher=
}
