# SPDX-License-Identifier: GPL-2.0
"""The parts that join two guests by a cable."""

import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from lab.guest import Guest
from lab.ktap import Result
from lab.options import STOCK
from lab.parts import NO_KUNIT, SHORT_SCALE, STALL_SCALE, run_programs
from lab.workshop import Workshop

SERVER_ADDRESS = "192.0.2.101"
DYING = "smc_peer_dies"
#: By role: the guest's MAC address, and its script's arguments.
SIDES = {
    "client": ("52:54:00:00:00:01", f"eth0 192.0.2.1/24 {SERVER_ADDRESS}"),
    "server": ("52:54:00:00:00:02", f"eth0 {SERVER_ADDRESS}/24"),
}


def _side(scripts: Sequence[str], role: str, guest: Guest, cable: socket.socket) -> list[Result]:
    name, (mac, arguments) = f"{guest.layer} {role}", SIDES[role]
    guest = replace(guest, links=0, cable=cable, mac=mac)
    results = run_programs(name, guest, [(s, f"{s}.sh {role} {arguments}") for s in scripts])
    # Unread packets would block the other's adapter, and rxe cannot free a QP that has some.
    if DYING in scripts:
        cable.close()
    return [replace(result, name=f"{name}: {result.name}") for result in results]


def _pair(scripts: Sequence[str], client: Guest, server: Guest) -> list[list[Result]]:
    """The client's results, and the server's."""
    one, other = socket.socketpair()
    with one, other, ThreadPoolExecutor() as pool:
        return list(pool.map(_side, [scripts] * 2, SIDES, (client, server), (one, other)))


def _both_roles(
    workshop: Workshop, other: str, scripts: Sequence[str], scale: int, *, pairs_at_once: int = 1
) -> list[Result]:
    """Two guests share no clock but the real one, so pairs that mostly sleep can run at once."""
    settings = {"SMC_SCALE": str(scale), "SMC_SEED": str(workshop.seed)}
    ours, theirs = (
        replace(workshop.guest("fast", layer, None), cpus=1, settings=settings)
        for layer in ("rust", other)
    )
    with ThreadPoolExecutor(pairs_at_once) as pool:
        pairs = pool.map(_pair, [scripts] * 2, (ours, theirs), (theirs, ours))
        return [result for pair in pairs for side in pair for result in side]


def against_c(workshop: Workshop) -> list[Result]:
    """Rust against the C layer with our fixes, each as client and as server."""
    return _both_roles(workshop, "c", ["smc_peer"], 1)


def against_stock(workshop: Workshop) -> list[Result]:
    """Rust against a net/smc that has no patch of ours, each as client and as server."""
    scripts = ["smc_peer", "smc_peer_stock"]
    return _both_roles(workshop, STOCK, scripts, SHORT_SCALE, pairs_at_once=2)


def stalls_against_stock(workshop: Workshop) -> list[Result]:
    """Either end is stalled."""
    return _both_roles(workshop, STOCK, ["smc_peer_stalls"], STALL_SCALE, pairs_at_once=2)


def peer_dies(workshop: Workshop) -> list[Result]:
    """The server stops dead under load, so only the client reports."""
    # Both on the debug kernel, whose clock runs so slowly that a fast peer would time out.
    guest = replace(workshop.guest("debug", "rust", None), kernel_arguments=[NO_KUNIT])
    return _pair([DYING], guest, guest)[0]
