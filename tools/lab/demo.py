# SPDX-License-Identifier: GPL-2.0
"""make run: an unchanged Redis over SMC-R, and what a newcomer wants to know about it."""

import re
from collections import Counter
from dataclasses import replace

from lab import hip09
from lab.errors import LabError
from lab.options import FLAVOURS, HNS_ROCE, LAYERS, Options
from lab.process import say
from lab.workshop import COMMON_OPTIONS, Workshop

LAYER_NAMES = {"rust": "Rust (smc.ko holds none of smc_wr.c)", "c": "C (smc_wr.c)"}
DEVICE_NAMES = {"rxe": "rxe", HNS_ROCE: "hns_roce, on our model of its adapter"}
CPU_NAMES = {"kvm": "under KVM", "tcg": "on an emulated CPU"}


def _counter_lines(facts: list[tuple[str, str]]) -> list[str]:
    total: Counter[str] = Counter()
    for name, value in facts:
        if name.startswith("counter_"):
            total[name.removeprefix("counter_")] += int(value)
    if not total["send_requests"] or not total["recv_completions"]:
        raise LabError("the Rust layer counted no traffic", "report this as a bug")
    errors = sum(count for name, count in total.items() if "error" in name)
    return [
        f"Counters:     {total['send_requests']:,} sends and {total['write_requests']:,} RDMA "
        f"WRITEs in {total['send_doorbells']:,} doorbells; {total['recv_completions']:,} receives",
        f"              {total['polls']:,} polls, {total['arms']:,} arms, "
        f"{total['slot_waits']:,} slot waits, {errors:,} errors",
    ]


def summary(output: str, layer: str, accelerator: str, device: str = "rxe") -> list[str]:
    """Judge the facts that the guest's smc-redis printed, and put them in words."""
    facts = re.findall(r"^fact (\S+) (\S+)$", output, re.MULTILINE)
    known = dict(facts)

    def fact(name: str) -> str:
        if name not in known:
            raise LabError(f"the guest did not report '{name}'", "read its output above", output)
        return str(known[name])

    if fact("layer") != layer:
        raise LabError(f"the {fact('layer')} layer was loaded, not {layer}", "report this as a bug")
    # Redis counts every connection, so none can have gone around AF_SMC unseen.
    accepted = int(fact("accepted"))
    for side in ("client", "server"):
        smcr, fallbacks = int(fact(f"{side}_smcr_connections")), int(fact(f"{side}_fallbacks"))
        if fallbacks or smcr != accepted:
            raise LabError(
                f"Redis had {accepted} connections, but the {side} saw {smcr} over SMC-R "
                f"and {fallbacks} fall back to TCP",
                "run 'make vm CMD=\"smc-redis; dmesg\"' to see why",
            )
    if int(fact("reported")) != accepted:
        raise LabError(
            f"Redis had {accepted} connections, but 'smc-wr run' counted {fact('reported')}",
            "report this as a bug",
        )
    return [
        f"Layer:        {LAYER_NAMES[layer]}, in Linux {fact('kernel')}",
        "Started by:   smc-wr run -- redis-server",
        f"Connections:  {accepted} of {accepted} were SMC-R over {DEVICE_NAMES[device]}; "
        "none was TCP",
        f"Verified:     {int(fact('verified')):,} random bytes stored in Redis came back the same",
        f"Redis:        {float(fact('rate_SET')):,.0f} SET/s and {float(fact('rate_GET')):,.0f} "
        f"GET/s from {fact('clients')} clients, {CPU_NAMES[accelerator]}",
        *(_counter_lines(facts) if layer == "rust" else ["Counters:     the C layer keeps none"]),
    ]


def main(options: Options) -> int:
    """Run the command."""
    options.allow_only("run", ("WR", "FLAVOUR", "DEVICE", "LINKS", *COMMON_OPTIONS))
    layer, flavour = options.choice("WR", LAYERS), options.choice("FLAVOUR", FLAVOURS)
    device, links = options.choice("DEVICE", list(DEVICE_NAMES)), options.number("LINKS", 1, 1, 2)
    workshop = Workshop.open(options)
    guest = replace(workshop.guest(flavour, layer, "smc-redis"), links=links)
    if device == HNS_ROCE:
        guest = hip09.equip(guest, workshop)
    say("Booting, and running Redis between two network namespaces")
    outcome = guest.run()
    outcome.check(quote_output=True)
    print("", *summary(outcome.output, layer, guest.chosen_accelerator(), device), sep="\n")
    return 0
