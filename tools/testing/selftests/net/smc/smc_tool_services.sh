#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What a service needs of smc-wr: signals, --exec, the configuration, drop-ins.
# shellcheck disable=SC2016 # the dollar signs are for inner shells
# shellcheck disable=SC2086 # the programs are words

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"
# shellcheck source=lib_tool.sh
. "$here/lib_tool.sh"

DROP_INS=/etc/systemd/system/smc-selftest.service.d

case_dispositions()
{
	for launcher in env "smc_ctl launch"; do
		# shellcheck disable=SC2086 # several words
		$launcher grep '^Sig[BI]' /proc/self/status >"$scratch/$launcher"
		for option in -- --exec; do
			# shellcheck disable=SC2086
			timeout -s KILL 60 $launcher smc-wr run $option \
				grep '^Sig[BI]' /proc/self/status | diff "$scratch/$launcher" -
		done
	done
	! cmp -s "$scratch/env" "$scratch/smc_ctl launch" || die "the launcher changed nothing"
	exits 7 smc_ctl launch smc-wr run -- sh -c 'exit 7'
	exits 168 smc-wr run -- sh -c 'kill -40 $$'
}

case_exec()
{
	rewire 1
	start shell ready smc-wr run --exec -- sh -c 'echo "ready $$ $(cat <&3)"; exit 5' 3<<-END
		inherited
	END
	shell_pid=$pid
	ended 5 shell "$pid"
	said "^ready $shell_pid inherited$"
	never_said smc-wr:
	exits 127 smc-wr run --exec -- no-such-program
	exits 2 smc-wr run --exec --strict -- true
	echo_server
	[ "$(cat "/proc/$server_pid/comm")" = smc_steps ] || die "it is not the program"
	connects smc
}

case_sanitizer()
{
	rewire 1
	echo_server
	export ASAN_OPTIONS=detect_leaks=0:atexit=1
	set -- smc_steps_asan tcp "c@$(server_addr):$ECHO_PORT" 1 call close
	tool 0 client run --strict -- "$@"
	# The user's options have arrived too.
	said "AddressSanitizer exit stats"
	# As a script's child, whose options replace ours.
	tool 0 client run --strict -- env ASAN_OPTIONS=detect_leaks=0 "$@"
	runtime=$(LD_TRACE_LOADED_OBJECTS=1 smc_steps_asan | awk '/libasan/ { print $3 }')
	exits 0 ip netns exec client env LD_PRELOAD="$runtime" \
		smc-wr run --strict -- $ONCE
}

# in_state LETTER PID
in_state()
{
	grep -q "^State:.$1" "/proc/$2/status"
}

case_signals()
{
	start shell ready smc_ctl launch smc-wr run -- sh -c '
		for signal in WINCH ALRM 40; do trap "echo got $signal" $signal; done
		echo ready $$
		while :; do sleep 0.1; done'
	run_pid=$pid
	program=$(sed -n 's/^ready //p' "$scratch/shell")
	for signal in WINCH ALRM 40; do
		kill "-$signal" "$run_pid"
		wait_for "signal $signal" grep -q "got $signal" "$scratch/shell"
	done

	kill -TSTP "$run_pid"
	wait_for "the program to stop" in_state T "$program"
	wait_for "run to stop" in_state T "$run_pid"
	kill -CONT "$run_pid"
	wait_for "the program to go on" in_state S "$program"

	# A debugger's way. Nobody would continue run.
	kill -STOP "$program"
	wait_for "the program to stop" in_state T "$program"
	sleep 1
	in_state S "$run_pid" || die "run has stopped too"
	kill -CONT "$program"

	kill -KILL "$run_pid"
	wait_for "the program to die with run" has_ended "$program"
}

# configure STATUS LINE...
configure()
{
	configure_status=$1
	shift
	printf '%s\n' "$@" >"$scratch/conf"
	tool "$configure_status" client setup --config "$scratch/conf"
}

case_configuration()
{
	wire_bare
	undo_on_exit client
	configure 0 "# nothing"
	said "has no settings"
	configure 2 "eid = boot" "netdevs = c0" "soft-roce = perhaps"
	said "conf:3: soft-roce: it must be yes or no$"
	tool 1 client setup --config "$scratch/missing"
	tool 0 client setup --undo
	said "nothing to undo"

	# The adapter's driver loads late, and its second net device later still.
	set -- "eid = boot" "[network]" "netdevs = c0 c1" "pnetid = early"
	configure 0 "$@"
	said "added the EID BOOT" "conf:3: left for later: c0 has no RoCE port" \
		"conf:3: left for later: there is no net device 'c1'"
	device_add c0 client
	configure 0 "$@"
	said "added the pnetid EARLY for c0" "ready for SMC-R"
	cable_add 1
	device_add c1 client
	configure 0 "$@"
	said "added the pnetid EARLY for c1" "ready for SMC-R"
	never_said "for c0\|for later"
	configure 0 "$@"
	said "nothing to change"

	# The mistake is on the last line, and the first must not take effect.
	configure 1 "eid = other" "pnetid = late" "netdevs = c1"
	said "conf:3: .* has the pnetid EARLY, not LATE"
	tool 0 client doctor
	said "need the EID BOOT$"

	device_add s0 server
	undo_on_exit server
	tool 0 server setup
	echo_server
	connects smc
	tool 0 client drain
	configure 0 "$@"
	said "during a drain"
	connects tcp
}

# rehearse STATUS LINE...
rehearse()
{
	rehearse_status=$1
	shift
	printf '%s\n' "$@" >"$scratch/conf"
	tool "$rehearse_status" client setup --config "$scratch/conf" --dry-run
}

# Each time, the real run ends the same way. This kernel has no BPF.
case_dry_run()
{
	rewire 1
	undo_on_exit client
	rehearse 3 "include = 6379" "exclude = 192.0.2.1"
	said "would replace the policy" "^include = 6379$" "^exclude = 192.0.2.1/32$" HS_CTRL_BPF
	tool 3 client setup --config "$scratch/conf"

	tool 0 client drain
	rehearse 0 "eid = other"
	said "during a drain"
	never_said "would add"
	tool 0 client setup --dry-run
	said "would end the drain of c0"
	tool 0 client setup

	ip -n client link add bare type veth peer name bare-peer
	tool 1 client setup --soft-roce --dry-run bare
	said "would add the Soft-RoCE device rxe_bare" "rxe_bare port 1 would not be usable"
	tool 1 client setup --soft-roce bare
}

# unit PROPERTY=VALUE...: what the stand-in for systemctl shows.
unit()
{
	printf '%s\n' "$@" Id=smc-selftest.service LoadState=loaded >"$scratch/unit"
	: >"$scratch/calls"
}

called()
{
	[ "$(tr '\n' , <"$scratch/calls")" = "$1" ] || die "systemctl had: $(cat "$scratch/calls")"
}

stand_in_for_systemctl()
{
	cat >"$scratch/systemctl" <<-END
		#!/bin/sh
		if [ \$1 = show ]; then cat $scratch/unit; else echo "\$*" >>$scratch/calls; fi
	END
	chmod +x "$scratch/systemctl"
	PATH=$scratch:$PATH
	on_exit "rm -rf $DROP_INS"
}

case_drop_in()
{
	stand_in_for_systemctl
	rewire 1

	unit LoadState=not-found
	exits 2 smc-wr service enable smc-selftest
	exits 2 smc-wr service enable ../smc-selftest
	echo "LD_PRELOAD=libc.so.6" >"$scratch/defaults"
	unit "EnvironmentFiles=$scratch/defaults (ignore_errors=yes)"
	exits 1 smc-wr service enable smc-selftest
	said "defaults sets LD_PRELOAD"
	unit "ExecStart={ path=/bin/busybox ; argv[]=x }" TriggeredBy=x.socket
	exits 0 smc-wr service enable --dry-run smc-selftest
	said "statically linked" "by x.socket" "would write"
	called ""
	[ ! -e $DROP_INS ] || die "something was written"

	unit 'Environment="A=b LD_PRELOAD=c" LD_PRELOAD=libm.so.6'
	exits 0 smc-wr service enable alias
	called "daemon-reload,try-restart -- smc-selftest.service,"
	setting=$(sed -n 's/^Environment="\(.*\)"$/\1/p' $DROP_INS/*.conf)
	[ "${setting#*preload.so}" = :libm.so.6 ] || die "the drop-in has $setting"
	start server ready ip netns exec server env "$setting" $SERVE
	connects smc

	unit "Environment=$setting"
	exits 0 smc-wr service enable smc-selftest.service
	said "nothing to change"
	exits 0 smc-wr service disable --no-restart smc-selftest
	called "daemon-reload,"
	[ ! -e $DROP_INS ] || die "the drop-in has stayed"
}

# serve [LAUNCHER...]: as the process of the service.
serve()
{
	start server ready ip netns exec server "$@" $SERVE
	echo "$pid" >"$cgroups/smc-selftest/cgroup.procs"
}

stop_serving()
{
	kill "$pid"
	ended 143 server "$pid"
}

# The stand-in restarts nothing, so the service is as "serve" has left it.
case_enable_checks()
{
	stand_in_for_systemctl
	rewire 1
	cgroups=$(mktemp -d)
	mount -t cgroup2 none "$cgroups"
	mkdir -p "$cgroups/smc-selftest"
	on_exit "umount $cgroups; rmdir $cgroups"
	unit ActiveState=active ControlGroup=/smc-selftest NoExecPaths=/

	serve
	exits 0 smc-wr service enable --dry-run --kernel smc-selftest
	said "using the preload" "^ExecPaths=.*/lib/smc-wr" "would restart"
	exits 1 smc-wr service enable smc-selftest
	said "listens on \[::\]:$ECHO_PORT with TCP" "took back"
	called "daemon-reload,try-restart -- smc-selftest.service,daemon-reload,"
	[ ! -e $DROP_INS ] || die "the drop-in has stayed"
	stop_serving

	serve smc-wr run --exec --
	exits 0 smc-wr service enable smc-selftest
	said "has an SMC socket on \[::\]:$ECHO_PORT$"
	exits 0 smc-wr service enable smc-selftest
	said "nothing to change; .* has an SMC socket"
	stop_serving
	rmdir "$cgroups/smc-selftest"
}

# As release 0.1.0 wrote it.
case_released_drop_in()
{
	stand_in_for_systemctl
	setting=LD_PRELOAD=/usr/local/lib/smc-wr/libsmc_wr_preload.so
	mkdir -p $DROP_INS
	cat >$DROP_INS/zz-smc-wr.conf <<-END
		# Written by 'smc-wr service enable'; 'smc-wr service disable' removes it.
		[Unit]
		After=smc-wr.service

		[Service]
		Environment="$setting"
	END
	unit "Environment=$setting"
	exits 0 smc-wr service list
	said "^smc-selftest.service$"
	exits 0 smc-wr setup --undo --dry-run
	said "keeping the drop-in of smc-selftest.service"
	exits 0 smc-wr service disable smc-selftest
	exits 0 smc-wr service list
	never_said smc-selftest
}

# This kernel has no BPF.
case_no_hooks()
{
	rewire 1
	echo_server
	exits 0 ip netns exec client smc-wr run --kernel -- $ONCE
	said "lacks the BPF hook update_socket_protocol.* using the preload" \
		"1 of 1 connection used SMC-R"
	tool 3 client switch on
	said "use 'smc-wr run'"
	tool 3 client policy --exclude 22
	said "CONFIG_SMC_HS_CTRL_BPF"
	tool 2 client policy --exclude ssh
	said "'ssh' is no port"
}

run_device_cases "dispositions exec sanitizer signals configuration dry_run drop_in enable_checks
	released_drop_in no_hooks" "$@"
