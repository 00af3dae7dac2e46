#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Faults of the test device while a link, or a connection, is being set up.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"

# verbs_fail NETDEV [DEPTH]: each verb of a first contact fails in turn.
verbs_fail()
{
	nth=0
	while nth=$((nth + 1)); do
		rewire 1
		[ -z "${2:-}" ] || queue_depths "$2"
		device_fault "$1" setup $nth
		may_not_connect --size 1,4097
		device_reached "$1" faults 1 || break
		next_connection_works
	done
	[ $nth -gt 7 ] || die "only $((nth - 1)) verbs were failed"
}

case_verbs_client() { verbs_fail c0; }
case_verbs_server() { verbs_fail s0 2048; }

# The server needs a larger buffer than it has, so its next request is a registration.
registration_meets()
{
	log_expected="$LOG_FAULTY|not flushed after"
	rewire 1
	traffic --size 1
	old_link=$(smc_ctl links | grep 'device=.*_s0 state=active' | cut -d' ' -f1,2)
	smc_sysctl rmem $((512 * KIB))
	device_fault s0 "$@"
	read_clock
	began=$now
	may_not_connect --size 1,4097
	read_clock
	echo "connect() returned after $((now - began)) s"
	device_reached s0 faults 1 || die "the fault did not strike"
	wait_for "the link to go" has 0 links "$old_link "
	device_fault s0 clear
	next_connection_works
	# The server may have tried again with SMC-Rv1, and that group would stay.
	unwire
}

case_registration_fails() { registration_meets send_status 1 "$GENERAL_ERR"; }
case_registration_late() { registration_meets withhold; }

# On an idle link, the server's next request is a long ADD LINK message.
case_long_message_refused()
{
	log_expected=$LOG_FAULTY
	rewire 1
	traffic --size 1
	cable_add 1
	port_add_quietly SMCCLIENT c1 client
	device_fault s0 post_send 1
	port_add SMCSERVER s1 server
	wait_for "the post to fail" device_reached s0 faults 1
	wait_for "the link to go" has 0 groups "role=server.*$OURS"
	next_connection_works
}

# one_more_request NETDEV COMMAND...
one_more_request()
{
	poster=$1
	shift
	posted=$(device_counter "$poster" send_requests)
	"$@"
	wait_for "a request of $poster" device_reached "$poster" send_requests $((posted + 1))
}

# The client asks for a link while the server registers a buffer, so has to wait.
case_link_request_ignored()
{
	rewire 1
	traffic --size 1
	wait_for "the refused second link to go" has 2 links 'device=.*_[cs][01] '
	smc_sysctl rmem $((512 * KIB))
	cable_add 1
	port_add_quietly SMCSERVER s1 server
	port_name SMCCLIENT c1 client
	device_fault s0 withhold
	one_more_request s0 background next_connection_works
	one_more_request c0 device_add c1 client
	device_fault s0 release
	reap "$pid"
	wait_for_two_links
	next_connection_works
}

run_device_cases "verbs_client verbs_server registration_fails registration_late
		  long_message_refused link_request_ignored" "$@"
