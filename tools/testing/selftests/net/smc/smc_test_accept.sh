#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A server whose CLC accept cannot be right. The same code checks a client's confirm.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

VERSION_AT=7 ELEMENT_AT=45 SIZE_AND_MTU_AT=50

# accept_is confirmed|refused [OFFSET,BYTE,...]
accept_is()
{
	# A client remembers nothing of this server on a new wiring.
	rewire 1
	smc_steps any "$(server_addr)" 1 "c.forge:${2:-}=$1"
}

case_control() { accept_is confirmed; }
case_version_not_offered() { accept_is refused $VERSION_AT,0x38; }
case_no_mtu() { accept_is refused $SIZE_AND_MTU_AT,0x20; }
case_element_zero() { accept_is refused $ELEMENT_AT,0; }
# The ninth element of 512 MiB.
case_element_overflows() { accept_is refused $ELEMENT_AT,9,$SIZE_AND_MTU_AT,0xf3; }

[ "$SMC_VERSION" = 2 ] || skip_all "needs SMC-Rv2"
run_cases "control version_not_offered no_mtu element_zero element_overflows" "$@"
