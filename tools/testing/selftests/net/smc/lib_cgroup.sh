# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# shellcheck disable=SC2034 # lib_base.sh reads POLL_SECONDS
# For the tests of what a memory cgroup is charged.

# cgroup_add LIMIT: sets $cgroup to one whose parent has that limit.
cgroup_add()
{
	cgroups=$(mktemp -d)
	cgroup=$cgroups/smc/inner
	mount -t cgroup2 none "$cgroups"
	echo +memory >"$cgroups/cgroup.subtree_control"
	mkdir -p "$cgroup"
	on_exit "stop_background; rmdir $cgroup $cgroups/smc; umount $cgroups; rmdir $cgroups"
	echo +memory >"$cgroups/smc/cgroup.subtree_control"
	echo "$1" >"$cgroups/smc/memory.max"
}

# Moves this shell, and with it what it starts, until the case ends.
cgroup_enter()
{
	on_exit "echo 0 >$cgroups/cgroup.procs"
	echo 0 >"$cgroup/cgroup.procs"
}

# is_charged OPERATOR KIB
is_charged()
{
	test $(($(sed -n 's/^sock //p' "$cgroup/memory.stat") / 1024)) "$1" "$2"
}

charge_becomes()
{
	(POLL_SECONDS=0.5 && poll_until 10 is_charged "$@") ||
		die "the cgroup has $(grep '^sock ' "$cgroup/memory.stat") bytes, and not $* KiB"
}
