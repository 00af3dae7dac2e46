#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Socket calls give the same results on SMC as on TCP.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

SUBJECTS="connect listen send recv urgent events options names close landlock random forced"

parity()
{
	wire_shared
	# The cases give a connection no time to set up a link group.
	traffic --size 1
	smc_parity "$(server_addr)" "$1"
}

for subject in $SUBJECTS; do
	eval "case_$subject() { parity $subject; }"
done

run_cases "$SUBJECTS" "$@"
