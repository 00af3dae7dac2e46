#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# sendfile(), splice() and MSG_ZEROCOPY: the Rust layer writes from the pages themselves,
# and keeps them for as long as a failover may need them.
# shellcheck disable=SC2086 # the steps are words

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"

# What follows this stays with the sender until the server reads.
FILL_RMB=c.send:64K
NOTHING_CAME="pause:0.05 s.try_recv=EAGAIN"

case_not_copied()
{
	rewire 1
	for call in sendfile splice zerocopy; do
		steps smcr 1 open $FILL_RMB c.$call:48K,late c.send:100 c.shut_wr s.drain=whole,EOF
	done
}

case_notices()
{
	rewire 1
	steps smcr 1 open $FILL_RMB c.zerocopy:48K pause:1 c.notice=EAGAIN \
		s.recv:32K pause:1 c.notice=EAGAIN s.recv:32K c.await:ERR c.notice=lent s.recv:48K
	steps smcr 1 open $FILL_RMB c.zerocopy:1000 c.notice=copied c.shut_wr s.drain=whole,EOF
}

# across_failover NETDEV FAULT STEP...: the fault holds from the first "stop" to the second.
across_failover()
{
	log_expected=$LOG_FAULTY
	rewire 2
	faulty=$1 fault=$2
	shift 2
	steps_start smcr 1 open stop "$@"
	wait_for_two_links
	device_fault "$faulty" "$fault"
	steps_continue
	relink 0 fail_and_clear_on "$faulty"
	steps_finish
}

fail_and_clear_on()
{
	device_fault "$1" qp_fatal
	device_fault "$1" clear
}

file_survives() { across_failover "$@" c.sendfile:100K $NOTHING_CAME stop s.recv:100K $ECHO; }

case_file_lost() { file_survives c0 lose; }
case_file_swallowed() { file_survives s0 swallow; }

case_zerocopy_lost()
{
	across_failover c0 lose c.zerocopy:48K $NOTHING_CAME c.notice=EAGAIN stop \
		c.await:ERR c.notice=lent s.recv:48K $ECHO
}

# The device has acknowledged them, so the program has its pages back. They must not be
# written again.
case_zerocopy_swallowed()
{
	across_failover s0 swallow c.zerocopy:48K c.await:ERR c.notice=lent $NOTHING_CAME stop \
		s.drain=part,ECONNRESET
}

run_device_cases "not_copied notices file_lost file_swallowed zerocopy_lost zerocopy_swallowed" "$@"
