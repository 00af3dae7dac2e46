# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# shellcheck disable=SC2034 # lib_log.sh reads log_expected
# For the tests that load two links. They source lib_local.sh first.

# Keeps RDMA WRITEs in flight both ways, on every connection.
start_duplex()
{
	load_start --mode duplex --conns 4 --size 1,4097,32769 --count 2
}

wait_for_two_links()
{
	wait_for "a second link" has 2 groups "type=symmetric .*$OURS"
	wait_for "both links to be active" has 4 links 'device=.*_[cs][01] state=active'
}

two_links_under_load()
{
	rewire 2
	start_duplex
	wait_for_two_links
	expect 4 links 'device=.*_[cs][01] state=active conns=[1-9]'
}

# Runs COMMAND..., and waits until the link c0-s0 has gone. SMC may make another.
break_link()
{
	broken=$(smc_ctl links | sed -n 's/^\(.* device=.*_[cs]0 \).*/\1/p')
	[ -n "$broken" ] || die "there is no link to break"
	"$@"
	wait_for "the broken link to go" has 0 links "$broken"
}

# failover COMMAND...: the command breaks the link c0-s0.
failover()
{
	two_links_under_load
	log_expected='_[cs]0.*(non-flush error status|taking the link down)'
	break_link "$@"
	wait_for "the connections to move" has 2 links 'device=.*_[cs]1 state=active conns=4'
	load_finish faulty
}
