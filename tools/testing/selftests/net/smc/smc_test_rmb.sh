#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The size that the Rust layer gives an RMB. Each run of smc_steps is a new service.
# shellcheck disable=SC2086 # the steps are words

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

REOPEN="c.close s.close pause:1 c.renew open"
# The server finds all of it waiting.
UPLOAD="c.send:150000 pause:0.5 s.recv:150000"

case_unknown_service()
{
	rewire 1
	steps smcr 16 open rmbs=4096,4096 $ECHO
}

case_guesses_are_few()
{
	rewire 1
	all=$((64 * 256 + 36 * 64))
	steps smcr 100 open rmbs=$all,$all $REOPEN rmbs=$all,$all $ECHO
}

# Only the end that received it grows, and a health check changes nothing.
case_bulk_service()
{
	rewire 1
	steps smcr 1 open $UPLOAD $UPLOAD $UPLOAD $UPLOAD $REOPEN rmbs=256,1024 $ECHO \
		$REOPEN rmbs=256,1024 c.send:1000000 s.recv:1000000 $UPLOAD
}

case_light_service()
{
	rewire 1
	steps smcr 64 open $REOPEN $REOPEN $REOPEN rmbs=16384,16384 $REOPEN rmbs=4096,4096 $ECHO
}

case_chosen_by_program()
{
	rewire 1
	steps smcr 1 c.rcvbuf:65536 l.rcvbuf:20000 open rmbs=64,32 $ECHO
}

# That is the default value.
case_chosen_by_sysctl()
{
	rewire 1
	ip netns exec server sysctl -qw net.smc.rmem=65536
	steps smcr 1 open rmbs=256,64 $ECHO
}

# Beside one link group, a quarter of this limit leaves just under 16 times 128 KiB.
case_memory_is_not_plentiful()
{
	rewire 1
	set_for_case $PARAMETERS/mem_limit_mb 11
	steps smcr 8 open rmbs=512,512 $ECHO
}

# The RMBs that a crowd has left behind fill a quarter of the limit, but can be freed.
case_after_a_crowd()
{
	rewire 1
	set_for_case $PARAMETERS/mem_limit_mb 64
	steps smcr 120 c.rcvbuf:65536 l.rcvbuf:65536 open c.close s.close pause:3
	steps smcr 1 open rmbs=256,256 $ECHO
}

# As on a large host, where the limit would not make them smaller.
case_ten_thousand()
{
	rewire 1
	set_for_case $PARAMETERS/mem_limit_mb 1000000
	smc_sysctl wmem 16384
	all=$((64 * 256 + 9936 * 64))
	steps smcr 10000 open rmbs=$all,$all
}

check_machine
[ "$layer" = rust ] || skip_all "needs the Rust layer"
run_cases "unknown_service guesses_are_few bulk_service light_service chosen_by_program
	   chosen_by_sysctl memory_is_not_plentiful after_a_crowd" "$@"
