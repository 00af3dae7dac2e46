#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# No socket keeps a device or the module from going.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

pin_rmb_size

# remove_device NETDEV
remove_device()
{
	background device_del "$1"
	wait_for "the device to go" has_ended "$pid"
	reap "$pid"
}

case_devices_go()
{
	rewire 1
	hold_every_state
	log_expected=$LOG_FAULTY
	remove_device c0
	remove_device s0
}

case_module_goes()
{
	rewire 1
	hold_every_state
	end_groups
	stop_background
	ip -n client link set c0 up
	reload 0
}

# The server's answer to the client's close fails, and the server's socket goes.
case_answer_lost()
{
	rewire 2
	steps_start smcr 1 open s.fill s.close stop c.close stop
	wait_for "a second link" has 4 links 'device=.*_[cs][01] state=active'
	log_expected=$LOG_FAULTY
	device_fault s0 send_status 1 21
	steps_continue
	wait_for "the connection to go" is_idle SMC
	expect 2 groups "$OURS"
	steps_finish
}

# The same after an orderly close, and the handshake's connection is dead too.
case_peer_unreachable()
{
	rewire 2
	steps_start smcr 1 open stop c.close stop s.recv:1=EOF s.close stop
	wait_for "a second link" has 4 links 'device=.*_[cs][01] state=active'
	log_expected=$LOG_FAULTY
	device_fault s0 withhold
	steps_continue
	sleep 0.5
	tc -n server qdisc add dev s0 root netem loss 100%
	device_fault s0 lose
	device_fault s0 release
	steps_continue
	sleep 15
	expect 1 groups 'conns=1 .*pnetid=SMCCLIENT'
	wait_for "the connection to go" is_idle SMC
	expect 2 groups "$OURS"
	steps_finish
}

# The second close() has a key to take back, and its peer no longer answers.
case_close_does_not_wait()
{
	rewire 1
	steps_start smcr 1 open c.close s.recv:1=EOF stop s.close 'took<0.5'
	log_expected=$LOG_FAULTY
	device_fault c0 withhold
	steps_finish
	device_fault c0 clear
	wait_for "the connection to go" is_idle SMC
}

cases="devices_go module_goes"
[ "$DEVICE_MODULE" != ib_test ] || cases="$cases answer_lost peer_unreachable close_does_not_wait"
run_cases "$cases" "$@"
