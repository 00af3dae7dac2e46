# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# shellcheck disable=SC2034 # lib_wire.sh loads the module
# All that depends on the kind of RDMA device. The functions know a device by
# the net device that it sits on.

: "${SMC_DEVICE:=rxe}"

case $SMC_DEVICE in
rxe) DEVICE_MODULE=rdma_rxe ;;
*) die "SMC_DEVICE must be rxe, not '$SMC_DEVICE'" ;;
esac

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
	echo "rxe_$1"
}

device_exists()
{
	[ -e "/sys/class/infiniband/$(device_name "$1")" ]
}

# device_add NETDEV [NAMESPACE]
device_add()
{
	in_ns "${2:-}" rdma link add "$(device_name "$1")" type rxe netdev "$1"
}

device_del()
{
	rdma link delete "$(device_name "$1")"
}
