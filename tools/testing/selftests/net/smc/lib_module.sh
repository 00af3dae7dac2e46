# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# For the tests that unload smc.ko. They source lib_local.sh first.

is_unused()
{
	[ "$(cat /sys/module/smc/refcnt)" = 0 ]
}

# reload "LINK NUMBERS": the module goes while it has devices and idle link
# groups, and comes back to devices that are already there.
reload()
{
	rmmod smc_diag
	wait_for "the sockets to release the module" is_unused
	rmmod smc
	[ ! -d /sys/module/smc ] || die "smc is still loaded"
	must_fail "no netlink family" smc_ctl wr devices
	log_excuse "$PEER_WENT_FIRST"

	load_modules
	short_conns_on_tcp 0
	version_select
	check_layer "${layer:?}"
	for link in $1; do
		port_name SMCCLIENT "c$link" client
		port_name SMCSERVER "s$link" server
		port_wait "c$link"
		port_wait "s$link"
	done
	expect 0 groups .
}
