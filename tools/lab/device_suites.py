# SPDX-License-Identifier: GPL-2.0
"""The suites that run the Rust layer on the test device."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from lab.guest import Guest
from lab.ktap import Result
from lab.options import CAPABLE_PROFILES, SMCR_VERSIONS
from lab.qemu import FORCE_SWIOTLB
from lab.suites import DEBUG_SCALE, NO_KUNIT, run_programs
from lab.workshop import Workshop

#: Six combinations of profile and version share the time, so each moves less data.
PROFILE_SCALE = 8
#: The cases whose outcome depends on the device.
PROFILE_CASES = (
    "smc_test_data.sh echo_sizes duplex_sizes conns_64",
    "smc_test_queues.sh depth_2 depth_2048 virtual_buffers",
    "smc_test_links.sh add_link_by_client failover_server_port",
)
DMA_CASES = ("smc_test_data.sh echo_sizes duplex_sizes",)
#: Without this, a kernel that neither bounced nor checked would pass.
DMA_WAS_CHECKED = (
    "cd /sys/kernel/debug; echo 1..1;"
    " [ $(cat swiotlb/io_tlb_used_hiwater) -gt 0 ] && [ $(cat dma-api/disabled) = N ]"
    " && [ $(cat dma-api/error_count) = 0 ] && echo ok 1 DMA was bounced and checked"
)


def _on_each_profile(commands: Sequence[str]) -> list[tuple[str, str]]:
    return [
        (
            f"{profile}/v{version}/{command.partition('.')[0]}",
            f"SMC_DEVICE={profile} SMC_VERSION={version} {command}",
        )
        for profile, version, command in itertools.product(
            CAPABLE_PROFILES, SMCR_VERSIONS, commands
        )
    ]


def _guest(workshop: Workshop, flavour: str, scale: int) -> Guest:
    guest = workshop.guest(flavour, "rust", None)
    return replace(guest, links=0, settings={"SMC_SCALE": str(scale)})


def profiles(workshop: Workshop) -> list[Result]:
    """Traffic on each profile that carries SMC-R, in both versions."""
    guest = _guest(workshop, "fast", PROFILE_SCALE)
    return run_programs("devices", guest, _on_each_profile(PROFILE_CASES))


def faults(workshop: Workshop) -> list[Result]:
    """The device's faults under load, and the devices that must be declined."""
    guest = _guest(workshop, "fast", PROFILE_SCALE)
    scripts = sorted(guest.selftests.glob("smc_device_*.sh"))
    return run_programs("faults", guest, [(path.stem, path.name) for path in scripts])


def dma(workshop: Workshop) -> list[Result]:
    """Traffic through bounce buffers, with the DMA API's checks on."""
    guest = replace(
        _guest(workshop, "debug", DEBUG_SCALE), kernel_arguments=[FORCE_SWIOTLB, NO_KUNIT]
    )
    programs = [*_on_each_profile(DMA_CASES), ("dma_api", DMA_WAS_CHECKED)]
    return run_programs("dma", guest, programs)
