# SPDX-License-Identifier: GPL-2.0
"""The suites that join two guests by a cable."""

import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from lab.guest import Guest
from lab.ktap import Result
from lab.suites import NO_KUNIT, run_programs
from lab.workshop import Workshop

SERVER_ADDRESS = "192.0.2.101"
DYING = "smc_peer_dies"
#: By role: the guest's MAC address, and its script's arguments.
SIDES = {
    "client": ("52:54:00:00:00:01", f"eth0 192.0.2.1/24 {SERVER_ADDRESS}"),
    "server": ("52:54:00:00:00:02", f"eth0 {SERVER_ADDRESS}/24"),
}


def _side(script: str, role: str, guest: Guest, cable: socket.socket) -> list[Result]:
    name, (mac, arguments) = f"{guest.layer} {role}", SIDES[role]
    guest = replace(guest, links=0, cable=cable, mac=mac)
    results = run_programs(name, guest, [(script, f"{script}.sh {role} {arguments}")])
    # Unread packets would block the other's adapter, and rxe cannot free a QP that has some.
    if script == DYING:
        cable.close()
    return [replace(result, name=f"{name}: {result.name}") for result in results]


def _pair(script: str, client: Guest, server: Guest) -> list[list[Result]]:
    """The client's results, and the server's."""
    one, other = socket.socketpair()
    with one, other, ThreadPoolExecutor() as pool:
        return list(pool.map(_side, [script] * 2, SIDES, (client, server), (one, other)))


def against_c(workshop: Workshop) -> list[Result]:
    """Rust against C, each as client and as server."""
    rust, c = (replace(workshop.guest("fast", layer, None), cpus=1) for layer in ("rust", "c"))
    sides = _pair("smc_peer", rust, c) + _pair("smc_peer", c, rust)
    return [result for side in sides for result in side]


def peer_dies(workshop: Workshop) -> list[Result]:
    """The server stops dead under load, so only the client reports."""
    # Both on the debug kernel, whose clock runs so slowly that a fast peer would time out.
    guest = replace(workshop.guest("debug", "rust", None), kernel_arguments=[NO_KUNIT])
    return _pair(DYING, guest, guest)[0]
