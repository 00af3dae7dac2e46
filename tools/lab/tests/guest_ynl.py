# SPDX-License-Identifier: GPL-2.0
"""Runs in a guest: ynl reads the family by its spec, and finds what is there. Prints KTAP."""

import errno
import os
import struct
import subprocess
import sys
import time
import traceback
from ipaddress import ip_address
from pathlib import Path

from ynl import NlError, YnlFamily

DEVICES = ["test_c0", "test_s0"]
FAULT = Path("/sys/kernel/debug/ib_test/test_c0/fault")
#: Of an idle link with the default settings.
GAUGES = {
    "port": 1,
    "slots": 64,
    "slots-in-use": 0,
    "recv-buffers": 255,
    "recv-buffers-max": 255,
    "cq-size": 382,
    "cpu": 0,
    "active-flows": 0,
    "moderation": 0,
    "flooding": 0,
}
SERVICE_ONLY = {"port", "server", "opened", "closed-short"}
#: As the first release had them. Programs have these numbers compiled in.
RELEASED = {
    "counter": "name value pad",
    "dev": "name counter vectors steering",
    "link": "dev-name counter qpn port group-id link-id connections slots slots-in-use "
    "recv-buffers cq-size vector",
}

# It fails on an attribute that the spec lacks.
family = YnlFamily(sys.argv[1], schema="")


def attributes(operation):
    return set(family.ops[operation]["dump"]["reply"]["attributes"])


def counters(message):
    return {counter["name"]: counter["value"] for counter in message["counter"]}


def by_device(operation, key):
    found = family.dump(operation, {})
    assert sorted(message[key] for message in found) == DEVICES
    assert all(set(message) == attributes(operation) for message in found), found
    return {message[key]: message for message in found}


def steer(name, table):
    family.do("dev-set", {"name": name, "steering": struct.pack(f"{len(table)}I", *table)})


def numbers_are_the_released_ones():
    operations = [family.ops[name].req_value for name in ("dev-get", "dev-set", "link-get")]
    assert operations == [1, 2, 3]
    for space, names in RELEASED.items():
        for number, name in enumerate(names.split(), 1):
            assert family.attr_sets[space][name].value == number, name


def devices():
    links = by_device("link-get", "dev-name")
    for name, device in by_device("dev-get", "name").items():
        assert (device["vectors"], device["steering"]) == (4, [0, 1, 2, 3])
        assert device["shared-recv-buffers"] == 0
        total, own = counters(device), counters(links[name])
        # The link of failed_peer has gone, and only its device remembers it.
        assert total["recv_requests"] > own["recv_requests"] > 0, (total, own)
        assert all(total[counter] >= value for counter, value in own.items()), (total, own)


def links():
    client, server = (by_device("link-get", "dev-name")[name] for name in DEVICES)
    for link, peer in (client, server), (server, client):
        assert GAUGES.items() <= link.items(), link
        assert link["vector"] in range(4) and link["send-window"] >= 64 << 10, link
        sent, received = counters(link)["send_requests"], counters(peer)["recv_completions"]
        assert sent == received > 0, (link, peer)


def steering():
    steer(DEVICES[0], [3, 1])
    assert by_device("dev-get", "name")[DEVICES[0]]["steering"] == [3, 1]


def refusals():
    for name, table, code, blamed in (
        (DEVICES[0], [0, 1, 2], errno.EINVAL, ".steering"),
        (DEVICES[0], [4], errno.ERANGE, ".steering"),
        ("x" * 63, [0], errno.ENODEV, ".name"),
        ("x" * 64, [0], errno.EINVAL, ".name"),
    ):
        try:
            steer(name, table)
        except NlError as error:
            assert (error.error, error.nl_msg.extack["bad-attr"]) == (code, blamed), error
        else:
            raise AssertionError(f"{name} took {table}")


def inside(namespace, step):
    command = ["ip", "netns", "exec", namespace, sys.executable, *sys.argv, step.__name__]
    subprocess.run(command, check=True)


def visit(plan):
    subprocess.run(["smc_steps", "any", os.environ["SERVER_ADDR"] + ":7612", "1", plan], check=True)


def failed_peer():
    """Comes before any link is made, so that what fails is a first contact."""
    FAULT.write_text("lose")
    inside("server", fail_and_forget)
    FAULT.write_text("clear")
    inside("client", forget_all)


def fail_and_forget():
    # Only now, since Python can take longer to start than the pause lasts.
    visit("pool:1")
    (failed,) = family.dump("peer-get", {})
    assert set(failed) == attributes("peer-get") - SERVICE_ONLY, failed
    assert ip_address(failed["address"]).ipv4_mapped == ip_address("192.0.2.1"), failed
    assert (failed["reason"], failed["failures"]) == (0x06010000, 1), failed
    family.do("peer-del", {"address": failed["address"]})
    assert family.dump("peer-get", {}) == []


def short_service():
    visit("visit:10,1,0")
    assert family.dump("peer-get", {}) == [], "the initial namespace has another's peers"
    inside("server", forget_one_client)


def forget_one_client():
    # Again, since a service may have been forgotten while Python started.
    visit("visit:10,1,0")
    found = family.dump("peer-get", {})
    assert all(set(peer) >= SERVICE_ONLY for peer in found), found
    (address,) = (peer["address"] for peer in found if "address" in peer)
    family.do("peer-del", {"address": address})
    assert [peer.get("address") for peer in family.dump("peer-get", {})] == [None]
    forget_all()


def forget_all():
    family.do("peer-del", {})
    assert family.dump("peer-get", {}) == []


def traffic():
    subprocess.run(["smc_traffic", "pair", os.environ["SERVER_ADDR"]], check=True)
    # Or the groups would delete the keys that they keep later, amid the cases.
    Path("/proc/sys/vm/drop_caches").write_text("2")
    before = None
    while (now := family.dump("link-get", {})) != before:
        before = now
        time.sleep(3)


if len(sys.argv) > 2:
    sys.exit(globals()[sys.argv[2]]())
cases = [numbers_are_the_released_ones, failed_peer, traffic, devices, links, steering]
cases += [refusals, short_service]
print(f"1..{len(cases)}")
for number, case in enumerate(cases, 1):
    try:
        case()
        print(f"ok {number} {case.__name__}")
    except Exception:
        print(*(f"# {line}" for line in traceback.format_exc().splitlines()), sep="\n")
        print(f"not ok {number} {case.__name__}")
