# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# shellcheck disable=SC2034,SC2154 # the libraries and the tests share variables
# Wires namespaces, or a real net device, for SMC-R. Needs "set -e", and $here set to
# this directory.
#
#   client                                      server
#   192.0.2.1  c0 rxe_c0 ---------- rxe_s0 s0  192.0.2.101
#   192.0.2.2  c1 rxe_c1 ---------- rxe_s1 s1  192.0.2.102

PATH=${here:?}:$PATH

# Generous, because a wait ends as soon as its condition holds.
WAIT_SECONDS=60
POLL_SECONDS=0.05

die()
{
	echo "${0##*/}: $*" >&2
	exit 1
}

# Sets $now to the seconds since boot.
read_clock()
{
	IFS=. read -r now _ </proc/uptime
}

# poll_until SECONDS COMMAND...
poll_until()
{
	read_clock
	poll_deadline=$((now + $1))
	shift
	until "$@"; do
		read_clock
		[ "$now" -lt "$poll_deadline" ] || return 1
		sleep "$POLL_SECONDS"
	done
}

# wait_for WHAT COMMAND...
wait_for()
{
	wait_what=$1
	shift
	poll_until "$WAIT_SECONDS" "$@" || die "waited $WAIT_SECONDS s for $wait_what"
}

PARAMETERS=/sys/module/smc/parameters
SHORT_CONNS=$PARAMETERS/short_conns_on_tcp

# short_conns_on_tcp 0|1: only the Rust layer makes that choice.
short_conns_on_tcp()
{
	[ ! -e $SHORT_CONNS ] || echo "$1" >$SHORT_CONNS
}

# Prints "c" or "rust", by a function that only that layer has.
loaded_layer()
{
	[ -d /sys/module/smc ] || die "the smc module is not loaded"
	case $(grep -F '[smc]' /proc/kallsyms |
	       grep -oE ' smc_wr_(tx_tasklet_fn|rs_admit)[[:space:]]' | tr -d ' \t\n') in
	smc_wr_tx_tasklet_fn) echo c ;;
	smc_wr_rs_admit) echo rust ;;
	*) die "/proc/kallsyms does not show exactly one work-request layer" ;;
	esac
}

# --- RDMA devices. The functions know one by the net device that it sits on.

: "${SMC_DEVICE:=rxe}" "${SMC_VERSION:=2}"

TEST_DEVICE_DIR=/sys/kernel/debug/ib_test
# Models of HIP09, to which this driver lends a net device.
HNS_ADAPTERS=/sys/bus/pci/drivers/hnae3_standin

case $SMC_DEVICE in
rxe) DEVICE_MODULE=rdma_rxe ;;
hns_roce) DEVICE_MODULE=hnae3_standin ;;
hns-hip09 | hns-hip08 | mana | usnic | mlx5 | one-sge | bnxt_re | irdma | mana-rc | mlx4)
	DEVICE_MODULE=ib_test
	;;
dibs-lo | dibs-lo-copy) DEVICE_MODULE=dibs ;;
*) die "SMC_DEVICE must be rxe, hns_roce, dibs-lo[-copy] or a profile, not '$SMC_DEVICE'" ;;
esac

case $SMC_DEVICE:$SMC_VERSION in
rxe:1) die "rxe speaks only RoCEv2, so SMC_VERSION=1 needs the test device" ;;
irdma:1 | mana-rc:1) die "$SMC_DEVICE speaks only RoCEv2, so SMC_VERSION must be 2" ;;
dibs-*:1) die "the loopback device speaks only SMC-Dv2" ;;
*:[12]) ;;
*) die "SMC_VERSION must be 1 or 2, not '$SMC_VERSION'" ;;
esac

device_carries_smc()
{
	case $SMC_DEVICE in
	hns-hip08 | mana | usnic | dibs-*) return 1 ;;
	esac
}

# SMC-D has one device for the whole machine, and the wiring then has no RDMA.
is_smcd()
{
	[ "$DEVICE_MODULE" = dibs ]
}

check_loopback()
{
	nocopy=Y
	[ "$SMC_DEVICE" = dibs-lo ] || nocopy=N
	grep -qsx $nocopy /sys/module/dibs/parameters/nocopy ||
		die "$SMC_DEVICE needs CONFIG_DIBS_LO, and dibs.nocopy=$nocopy"
}

# in_ns NAMESPACE COMMAND...: an empty name is the caller's namespace.
in_ns()
{
	if [ -n "$1" ]; then
		ip netns exec "$@"
	else
		shift
		"$@"
	fi
}

device_name()
{
	case $SMC_DEVICE in
	rxe) echo "rxe_$1" ;;
	hns_roce) echo "hns_$1" ;;
	*) echo "test_$1" ;;
	esac
}

device_exists()
{
	[ -e "/sys/class/infiniband/$(device_name "$1")" ]
}

device_is_gone()
{
	! device_exists "$1"
}

# hns_adapter NETDEV: the directory of its adapter. An empty name gives a free one.
hns_adapter()
{
	for hns_file in "$HNS_ADAPTERS"/*/netdev; do
		read -r hns_netdev <"$hns_file"
		[ "$hns_netdev" != "$1" ] || { echo "${hns_file%/*}"; return; }
	done
	die "there is no hns adapter for ${1:-another net device}"
}

# The driver numbers its devices, and udev would rename them like this.
hns_rename()
{
	set -- "$(device_name "$1")" "$(hns_adapter "$1")"/infiniband/*
	rdma dev set "${2##*/}" name "$1"
}

# Resets the adapter. Its device goes, and a new one comes.
hns_reset()
{
	echo 1 >"$(hns_adapter "$1")/function_reset"
	hns_rename "$1"
}

# device_add NETDEV [NAMESPACE]
device_add()
{
	if is_smcd; then
		check_loopback
		return
	fi
	if [ "$SMC_DEVICE" = hns_roce ]; then
		hns_free=$(hns_adapter "")
		in_ns "${2:-}" sh -c "echo $1 >$hns_free/netdev"
		hns_rename "$1"
		return
	fi
	device_type=test-$SMC_DEVICE
	[ "$SMC_DEVICE" != rxe ] || device_type=rxe
	in_ns "${2:-}" rdma link add "$(device_name "$1")" type "$device_type" netdev "$1"
}

device_del()
{
	case $SMC_DEVICE in
	hns_roce) echo >"/sys/class/infiniband/$(device_name "$1")/device/netdev" ;;
	*) rdma link delete "$(device_name "$1")" ;;
	esac
}

# device_fault NETDEV COMMAND...: for the test device. hns_roce has only "delay".
device_fault()
{
	if [ "$SMC_DEVICE:$2" = hns_roce:delay ]; then
		echo "$3" >"$(hns_adapter "$1")/delay"
		return
	fi
	fault_file=$TEST_DEVICE_DIR/$(device_name "$1")/fault
	shift
	[ -d "$TEST_DEVICE_DIR" ] || mount -t debugfs none /sys/kernel/debug
	echo "$*" >"$fault_file"
}

# --- The wiring

SUBNET=192.0.2
SERVER_HOST=101
# SMC-Rv2 needs an EID that both ends have. Without one, they try SMC-Rv1.
EID=SMC-SELFTEST
# Room for the largest RoCE packet: fewer packets make a faster emulated run.
MTU=4200
# Files that tell our namespaces from a user's of the same name.
OWNER_MARK=/var/run/smc_wire

server_addr()
{
	echo "$SUBNET.$SERVER_HOST"
}

load_modules()
{
	for module in "$DEVICE_MODULE" smc smc_diag; do
		[ -d "/sys/module/$module" ] || modprobe "$module" || return
	done
}

version_select()
{
	[ "$SMC_VERSION" = 1 ] || smc_ctl eid add "$EID"
}

namespace_is_ours()
{
	[ -e "/var/run/netns/$1" ] && [ -e "$OWNER_MARK.$1" ]
}

# Both links are in one subnet, so each device must answer ARP only for itself.
# IPv6 would add GIDs, and with them port events, at times of its own.
namespace_add()
{
	ip netns add "$1"
	: >"$OWNER_MARK.$1"
	ip netns exec "$1" sh -ec '
		cd /proc/sys/net
		echo 1 >ipv4/conf/all/arp_ignore
		echo 0 >ipv4/conf/all/rp_filter
		echo 0 >ipv4/conf/default/rp_filter
		[ ! -d ipv6/conf ] || echo 1 >ipv6/conf/default/disable_ipv6'
}

device_is_active()
{
	smc_ctl devices | grep -q "^device=$1 state=active "
}

# port_name PNETID NETDEV [NAMESPACE]
# Devices are visible in every namespace. A pnetid for each side keeps SMC from
# taking the peer's device for its second link.
port_name()
{
	in_ns "${3:-}" smc_ctl pnet add "$1" eth "$2"
	smc_ctl pnet add "$1" ib "$(device_name "$2")"
}

port_wait()
{
	device_carries_smc || return 0
	wait_for "the RDMA device of $1" device_is_active "$(device_name "$1")"
}

# port_add PNETID NETDEV [NAMESPACE]
port_add()
{
	port_name "$@"
	device_add "$2" "${3:-}"
	port_wait "$2"
}

# Like port_add, but the port's arrival does not make SMC try a new link.
port_add_quietly()
{
	device_add "$2" "$3"
	port_wait "$2"
	port_name "$@"
}

# cable_add 0|1
cable_add()
{
	# In batches, because starting a program is slow under emulation. The metrics
	# keep TCP on the first cable, even after that has been out.
	ip -n client -batch - <<-END
		link add c$1 mtu $MTU type veth peer name s$1 mtu $MTU netns server
		addr add $SUBNET.$((1 + $1))/24 dev c$1 metric $((1 + $1))
		link set c$1 up
		link set lo up
	END
	ip -n server -batch - <<-END
		addr add $SUBNET.$((SERVER_HOST + $1))/24 dev s$1 metric $((1 + $1))
		link set s$1 up
		link set lo up
	END
}

# link_add 0|1. A new port makes its side ask for a new SMC link. That must not
# happen before the other side has its port: c1 cannot reach s0, nor c0 s1.
link_add()
{
	cable_add "$1"
	port_add_quietly SMCCLIENT "c$1" client
	port_add SMCSERVER "s$1" server
}

# Prints how many links are wired.
wired_links()
{
	if ! namespace_is_ours client; then
		echo 0
	elif device_exists c1; then
		echo 2
	else
		echo 1
	fi
}

# wire_up 1|2
wire_up()
{
	for ns in client server; do
		[ ! -e "/var/run/netns/$ns" ] || die "namespace '$ns' exists already"
	done
	load_modules
	version_select
	namespace_add client
	namespace_add server
	link_add 0
	[ "$1" = 1 ] || link_add 1
}

# ports_del NAMESPACE PNETID NETDEV NETDEV
ports_del()
{
	[ -e "$OWNER_MARK.$1" ] || return 0
	for netdev in "$3" "$4"; do
		! device_exists "$netdev" || device_del "$netdev"
	done
	[ ! -d /sys/module/smc ] || smc_ctl pnet del "$2"
}

# is_idle PNETID_PREFIX: no link group has a connection.
is_idle()
{
	! smc_ctl groups | grep -q "conns=[1-9].*\(pnetid=$1\|mode=SMC-D\)"
}

wire_down()
{
	# rxe never gives up on a send to a device that is gone, and the C layer
	# would wait for it. A port that is down fails its sends.
	if device_exists c1 && [ -d /sys/module/smc ] && ! is_idle SMC; then
		ip -n client link set c0 down
		ip -n client link set c1 down
	fi
	ports_del client SMCCLIENT c0 c1
	ports_del server SMCSERVER s0 s1
	for ns in client server; do
		! namespace_is_ours "$ns" || ip netns del "$ns"
	done
	rm -f "$OWNER_MARK".*
	[ ! -d /sys/module/smc ] || smc_ctl eid del "$EID"
}

# side_up NETDEV [ADDR/LEN]
side_up()
{
	load_modules
	version_select
	[ -z "${2:-}" ] || ip addr replace "$2" dev "$1"
	ip link set "$1" up
	port_add SMCSIDE "$1"
}

# side_down NETDEV [ADDR/LEN]
side_down()
{
	! device_exists "$1" || device_del "$1"
	smc_ctl pnet del SMCSIDE
	[ -z "${2:-}" ] || ip addr del "$2" dev "$1"
}

# smc_sysctl NAME VALUE, on both sides.
smc_sysctl()
{
	for ns in client server; do
		ip netns exec "$ns" sh -c "echo $2 >/proc/sys/net/smc/$1"
	done
}
