#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Unloading and reloading smc.ko.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_local.sh
. "$here/lib_local.sh"

is_unused()
{
	[ "$(cat /sys/module/smc/refcnt)" = 0 ]
}

# The module goes while it has devices and idle link groups, and comes back to
# devices that are already there.
reload()
{
	rmmod smc_diag
	wait_for "the sockets to release the module" is_unused
	rmmod smc
	[ ! -d /sys/module/smc ] || die "smc is still loaded"
	[ ! -d "$COUNTERS_DIR" ] || die "$COUNTERS_DIR outlives the module"
	log_excuse "$PEER_WENT_FIRST"

	load_modules
	version_select
	check_layer "$layer"
	for link in $1; do
		port_name SMCCLIENT "c$link" client
		port_name SMCSERVER "s$link" server
		port_wait "c$link"
		port_wait "s$link"
	done
	expect 0 groups .
}

# reload_with LINKS "LINK NUMBERS"
reload_with()
{
	rewire "$1"
	traffic --conns 4 --size 1,65537
	expect $((2 * $1)) links 'device=.*_[cs][01] state=active'
	reload "$2"
	traffic --conns 4 --size 1,65537
}

case_reload_one_link() { reload_with 1 0; }
case_reload_two_links() { reload_with 2 "0 1"; }

case_reload_loop()
{
	rewire 1
	for _ in 1 2 3; do
		reload 0
		traffic
	done
}

run_cases "reload_one_link reload_loop reload_two_links" "$@"
