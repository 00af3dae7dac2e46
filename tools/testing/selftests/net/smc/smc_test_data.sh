#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Messages and streams of every size, on few connections and on many.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

# sizes MODE
sizes()
{
	wire_shared
	traffic --mode "$1" --size "$EDGE_SIZES,$(scaled $((MIB + 1)))"
	traffic --mode "$1" --size 1
}

# largest MODE
largest()
{
	wire_shared
	traffic --mode "$1" --size "$(scaled $((64 * MIB)))"
}

case_echo_sizes() { sizes echo; }
case_upload_sizes() { sizes upload; }
case_download_sizes() { sizes download; }
case_duplex_sizes() { sizes duplex; }

case_echo_64m() { largest echo; }
case_upload_64m() { largest upload; }
case_download_64m() { largest download; }

case_conns_1()
{
	wire_shared
	traffic --count "$(scaled 1000)"
}

case_conns_64()
{
	wire_shared
	traffic --conns 64 --size 1,64,4097 --count "$(scaled 8)"
	traffic --conns 64 --mode duplex --size "$(scaled $((64 * KIB + 1)))"
}

# An SMC-R link group holds 255 connections, so each side needs a second one.
case_conns_300()
{
	wire_shared
	traffic --conns 300 --size 64,1025 --count "$(scaled 4)"
	! is_smcd || return 0
	expect 2 groups 'role=client.*pnetid=SMCCLIENT'
	expect 2 groups 'role=server.*pnetid=SMCSERVER'
}

run_cases "echo_sizes upload_sizes download_sizes duplex_sizes
	   echo_64m upload_64m download_64m conns_1 conns_64 conns_300" "$@"
