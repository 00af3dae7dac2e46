#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Unloading and reloading smc.ko.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_cases.sh
. "$here/lib_cases.sh"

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
