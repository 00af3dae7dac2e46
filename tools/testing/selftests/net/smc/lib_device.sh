# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# All that depends on the kind of RDMA device. Each function takes the net
# device that the RDMA device sits on, then its namespace (none: the caller's).

: "${SMC_DEVICE:=rxe}"

case $SMC_DEVICE in
rxe) DEVICE_MODULE=rdma_rxe ;;
*) die "SMC_DEVICE must be rxe, not '$SMC_DEVICE'" ;;
esac

device_load()
{
	modprobe "$DEVICE_MODULE"
}

# in_ns NAMESPACE COMMAND...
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

device_add()
{
	in_ns "${2:-}" rdma link add "$(device_name "$1")" type rxe netdev "$1"
}

device_del()
{
	in_ns "${2:-}" rdma link delete "$(device_name "$1")"
}
