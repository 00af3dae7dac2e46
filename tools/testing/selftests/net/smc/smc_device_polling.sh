#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# When the Rust layer gathers messages and interrupts, and when it must not. A
# link is busy by the clock, so an emulator needs one that counts instructions.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"

CORE=/proc/sys/net/core
# Long enough for a link to be busy when both its ends share a CPU.
PERIOD=200

# begin MICROSECONDS MODERATION: a new link, which has carried a message.
begin()
{
	rewire 1
	set_for_case $PARAMETERS/defer_usecs "$1"
	rdma dev set "$(device_name s0)" adaptive-moderation "$2"
	traffic
}

# Each end reads all its connections, and then tries to read after each answer.
crowd() { traffic --conns 32 --epoll --count 150; }

is_prompt()
{
	measure traffic --count 500
	rose deferrals -le 1
	rose send_doorbells -ge "$(rise send_requests)"
}

case_batching()
{
	begin 0 off
	measure crowd
	rose deferrals = 0
	rose send_doorbells -lt $(($(rise send_requests) / 2))
	measure answering_crowd
	rose send_doorbells -lt $(($(rise send_requests) / 2))
	is_prompt
}

case_deferral()
{
	begin $PERIOD off
	is_prompt
	# These come a whole round at a time, which leaves the timer nothing to gather.
	measure crowd
	rose interrupts -lt $(($(rise recv_completions) / 4))
	measure answering_crowd
	rose deferrals -gt 50
	rose interrupts -lt $(($(rise recv_completions) / 4))
	is_prompt
}

is_moderated()
{
	test "$(gauges links moderation s0)" "$1" 0
}

case_moderation()
{
	begin $PERIOD on
	load_start --conns 32 --epoll
	wait_for "moderation under load" is_moderated -gt
	load_finish local
	load_start
	wait_for "no moderation for one connection" is_moderated -eq
	load_finish local
}

# The worst load for batching: the server holds answers for others that never come.
case_unanswered()
{
	begin $PERIOD off
	load_start --conns 16 --mode upload --epoll
	smc_traffic pair "$(server_addr)" --port 7610 --conns 16 --epoll --count 50 --stall 0.2
	load_finish local
	# Each connection stops after its last echo, with the others' answers held for it.
	traffic --conns 32 --epoll --count 20 --stall 0.2
}

# busy_polls OPERATOR COMMAND...: how their number compares with 0.
busy_polls()
{
	operator=$1
	shift
	measure "$@"
	rose busy_polls "$operator" 0
}

case_busy_recv()
{
	begin 20 off
	busy_polls -eq traffic --count 50
	# The server's socket has it from its listener.
	busy_polls -gt traffic --count 50 --busy-poll 50
	set_for_case $CORE/busy_read 50
	busy_polls -gt traffic --count 50
}

poll_once()
{
	smc_steps smcr "$(server_addr)" 1 open c.send:1 pause:0.1 s.recv:1 s.poll=OUT
}

case_busy_poll()
{
	begin 20 off
	set_for_case $CORE/busy_read 50
	busy_polls -eq poll_once
	set_for_case $CORE/busy_poll 50
	busy_polls -gt poll_once
}

case_busy_epoll()
{
	begin 20 off
	busy_polls -eq traffic --count 50 --epoll
	set_for_case $CORE/busy_poll 50
	busy_polls -gt traffic --count 50 --epoll
}

# spin_for_each STEP: 100 messages, which arrive while the server spins.
spin_for_each()
{
	# shellcheck disable=SC2046 # they are words
	measure smc_steps smcr "$(server_addr)" 1 open c.send:1 s.recv:1 "$1" \
		$(yes c.send:1 s.recv:1 | head -n 100)
}

# Interrupts stay off while the socket keeps polling, and come back when it stops.
case_prefer_busy_poll()
{
	begin 20 off
	set_for_case $CORE/busy_read 5000
	set_for_case $CORE/busy_poll 5000
	device_fault s0 delay 100
	spin_for_each pause:0
	rose interrupts -ge 100
	spin_for_each s.prefer_busy
	rose interrupts -lt 50
	device_fault s0 clear
	echo 0 >$CORE/busy_read
	is_prompt
}

run_device_cases "batching deferral moderation unanswered busy_recv busy_poll busy_epoll
		  prefer_busy_poll" "$@"
