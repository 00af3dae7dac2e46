#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Devices that cannot carry SMC-R.

set -u
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=lib_test_device.sh
. "$here/lib_test_device.sh"

NO_SMC_DEVICE=0x03030000

log_of_case()
{
	dmesg | awk -v marker="$log_marker" 'index($0, marker) { text = "" }
		{ text = text $0 "\n" } END { printf "%s", text }'
}

# declined PROFILE LACK
declined()
{
	log_expected='declined: lacks'
	unwire
	(SMC_DEVICE=$1 && wire_up 1)
	for netdev in c0 s0; do
		device_exists "$netdev" || die "there is no device on $netdev"
		found=$(log_of_case | grep -c \
			"smc: ib device $(device_name "$netdev") declined: lacks .*$2") || :
		[ "$found" = 1 ] || die "$found lines decline $netdev: $(log_of_case)"
	done
	expect 0 devices 'device=.*_[cs]0 '
	smc_traffic pair "$(server_addr)" --size 1,65537 --fallback "$NO_SMC_DEVICE"

	link_add 1
	traffic --size 1,65537
	expect 2 links 'device=.*_[cs]1 state=active'
	expect 0 links 'device=.*_[cs]0 '
}

case_hns_hip08() { declined hns-hip08 'fast memory registration'; }
case_mana() { declined mana 'fast memory registration'; }
case_usnic() { declined usnic 'kernel verbs'; }

run_device_cases "hns_hip08 mana usnic" "$@"
