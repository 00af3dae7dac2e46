# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# Leads connections with an smc_steps at each end. An end is ROLE.PORT, as in client.7620.

steps_asked=0

# end_said END WORD
end_said()
{
	! grep -qx "$2" "${scratch:?}/$1.out" || return 0
	! has_ended "$(cat "$scratch/$1.pid")" || die "$1 has failed"
	return 1
}

# end_start END NAMESPACE ADDR [tcp|fallback]: it connects in the background.
end_start()
{
	mkfifo "$scratch/$1"
	case $1 in
	client.*) end_place=c@$3:${1#*.} ;;
	*) end_place=s@$3:${1#*.} ;;
	esac
	# Held open from the start, or the FIFO would drop the first steps.
	background ${2:+ip netns exec "$2"} smc_steps "${4:-smcr}" "$end_place" 1 say:started meet \
		"from:$scratch/$1" >"$scratch/$1.out" 3<>"$scratch/$1"
	echo "${pid:?}" >"$scratch/$1.pid"
	wait_for "$1 to start" end_said "$1" started
}

# tell END STEP...: does not wait, not even for an end that has gone.
tell()
{
	told=$1
	shift
	echo "$*" 1<>"$scratch/$told"
}

# ask END [STEP...]: waits until it is connected, and has taken all its steps.
ask()
{
	steps_asked=$((steps_asked + 1))
	tell "$@" "say:$steps_asked"
	wait_for "$*" end_said "$1" "$steps_asked"
}

# dismiss END [STEP...]: its last steps.
dismiss()
{
	tell "$@" close quit
	reap "$(cat "$scratch/$1.pid")"
}

# The rest is for both ends on this machine.

ends_start()
{
	end_start "server.$1" server "$(server_addr)"
	end_start "client.$1" client "$(server_addr)"
}

# converse PORT...: each connection carries a little, both ways.
converse()
{
	for steps_port; do
		tell "server.$steps_port" recv:5000 send:5000
		ask "client.$steps_port" send:5000 recv:5000
	done
}

# connect_ends PORT...
connect_ends()
{
	for steps_port; do
		ends_start "$steps_port"
		converse "$steps_port"
	done
}

# hang_up PORT...: each still works, and then ends in order.
hang_up()
{
	for steps_port; do
		converse "$steps_port"
		tell "client.$steps_port" shut_wr
		dismiss "server.$steps_port" recv:1=EOF
		dismiss "client.$steps_port" recv:1=EOF
	done
}
