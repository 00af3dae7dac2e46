# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# For the tests of smc-wr, the operator's tool, which must be on the PATH.
# They source lib_local.sh first.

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
