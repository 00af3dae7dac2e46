#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The wiring of lib_wire.sh as a command. See README.

set -eu
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_wire.sh
. "$here/lib_wire.sh"

case $#:${1:-}:${2:-} in
1:up: | 2:up:[12])
	wire_up "${2:-1}"
	;;
1:add-link:)
	[ "$(wired_links)" = 1 ] || die "add-link needs a wiring of one link"
	link_add 1
	;;
1:down:)
	wire_down
	;;
1:addr:)
	server_addr
	;;
1:layer:)
	loaded_layer
	;;
[23]:side:?*)
	side_up "$2" "${3:-}"
	;;
[23]:side-down:?*)
	side_down "$2" "${3:-}"
	;;
*)
	echo "usage: ${0##*/} up [1|2] | add-link | down | addr | layer" >&2
	echo "       ${0##*/} side|side-down NETDEV [ADDR/LEN]" >&2
	exit 2
	;;
esac
