#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The BPF hooks, with a Go server and a static client.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib.sh
. "$here/lib.sh"

PORT=7611
OUTSIDE="the program did not ask for SMC"

# goes CLIENT_PATTERN SERVER_PATTERN [LAUNCHER...]: what conns says of each end.
goes()
{
	client=$1 server=$2
	shift 2
	: >/run/holder
	"$@" "$here/static_steps" tcp c@$SERVER:$PORT 1 call hold echo >>/run/holder 2>&1 &
	comes_to_say ready cat /run/holder
	exits 0 smc-wr conns --port $PORT
	holder=$(sed -n 's/^static_steps  *\([0-9]*\) .*/\1/p' $SAID)
	kill -USR1 "$holder"
	wait $!
	said "^static_steps .* $client" "^go_echo .* $server"
}

listens()
{
	comes_to_say ":$PORT " ss -Hltn
}

case_unswitched()
{
	wire
	smc-wr setup --soft-roce c0
	smc-wr setup --soft-roce s0
	printf '%s\n' "[Service]" DynamicUser=yes "ExecStart=$here/go_echo :$PORT" \
		>/etc/systemd/system/echo.service
	systemctl start echo
	listens
	goes "$OUTSIDE" "$OUTSIDE" smc-wr run --
}

case_service()
{
	exits 0 smc-wr service enable --kernel echo
	! grep -r LD_PRELOAD /etc/systemd/system/echo.service.d || die "it uses the preload"
	listens
	goes "$OUTSIDE" "did not offer SMC"
	systemctl restart echo
	listens
	goes SMC-R SMC-R smc-wr run --kernel --exec --
}

# shellcheck disable=SC2016 # the dollar sign is for the inner shell
case_tree()
{
	goes SMC-R SMC-R smc-wr run --kernel -- \
		setpriv --reuid=nobody env -i sh -c '("$@"; exit); exit' sh
	grep "meanwhile, 2 connections .* used SMC-R, and 0 fell" /run/holder
	goes "$OUTSIDE" "did not offer SMC"
	exits 4 setpriv --reuid=nobody smc-wr run --kernel true
}

case_namespace()
{
	ip netns add other
	exits 0 ip netns exec other smc-wr switch on
	goes "$OUTSIDE" "did not offer SMC"
	exits 0 smc-wr switch on
	goes SMC-R SMC-R
	exits 1 smc-wr probe --listen $SERVER
	said "no TCP to compare with"
	exits 0 smc-wr switch off
	goes "$OUTSIDE" "did not offer SMC"
	exits 0 ip netns exec other smc-wr switch
	said "is on"
	exits 2 smc-wr switch on --cgroup /no-such.slice
}

# under SMC-R|TCP OPTION...
under()
{
	mode=$1
	shift
	exits 0 smc-wr policy "$@"
	goes "$mode " "$mode " smc-wr run --kernel --exec --
}

# Both ends are under one policy here. The client's peer is SERVER, and the server's CLIENT.
case_policy()
{
	under TCP --exclude $PORT
	under SMC-R --include 7600-7699 192.0.2.0/24 --exclude 22 2001:db8::/32
	under TCP --include 80
	under TCP --include 198.51.100.0/24
	under TCP --exclude $SERVER
	# shellcheck disable=SC2046 # as many networks as a policy can hold
	under TCP --exclude $(seq -f 10.0.%g.0/24 255) $SERVER
	under TCP --exclude $CLIENT
	exits 0 smc-wr policy
	said "^exclude = $CLIENT/32$"
	under SMC-R --clear
	echo "exclude = $PORT" >/run/conf
	exits 0 smc-wr setup --config /run/conf
	said "replaced the policy" "^exclude = $PORT$"
	goes "TCP " "TCP " smc-wr run --kernel --exec --
	under SMC-R --clear
}

case_way_back()
{
	exits 0 smc-wr service disable echo
	listens
	goes "did not offer SMC" "$OUTSIDE" smc-wr run --kernel --exec --
	exits 0 smc-wr switch on
	exits 0 smc-wr switch off --all
	goes "$OUTSIDE" "$OUTSIDE"
}

case_undo()
{
	echo "exclude = 22" >/run/conf
	exits 0 smc-wr setup --config /run/conf --dry-run
	said "would replace the policy" "^exclude = 22$"
	exits 0 smc-wr policy
	said "there is no policy"

	smc-wr setup --config /run/conf
	smc-wr switch on
	smc-wr switch on --cgroup /system.slice
	ip netns exec other smc-wr switch on
	set -- "the policy" "the switch for this network namespace" "the switch for every cgroup"
	exits 0 smc-wr setup --undo --dry-run
	said "would remove $1" "would remove $2" "would remove $3"
	exits 0 smc-wr setup --undo --wait 60
	said "removed $1" "removed $2" "removed $3"
	exits 0 sh -c "smc-wr policy; smc-wr switch; smc-wr switch --cgroup /system.slice"
	said "there is no policy" "is off for this network namespace" "is off for the cgroup"
	exits 0 ip netns exec other smc-wr switch
	said "is on"
}

run_cases unswitched service tree namespace policy way_back undo
