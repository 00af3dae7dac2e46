# SPDX-License-Identifier: GPL-2.0
"""The variables given to make, checked before anything is built."""

import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path

from lab.errors import LabError
from lab.paths import REPO

LAYERS = ("rust", "c")
FLAVOURS = ("fast", "debug", "kcsan", "checked", "rt")
#: In place of a layer: net/smc without any patch of ours, and so with the C layer.
STOCK = "stock"
#: The profiles of the test device that carry SMC-R.
CAPABLE_PROFILES = ("hns-hip09", "mlx5", "one-sge")
#: Those that carry it in spite of their drivers' faults.
QUIRKY_PROFILES = ("bnxt_re", "irdma", "mana-rc", "mlx4")
#: The real driver, on our model of its adapter.
HNS_ROCE = "hns_roce"
DEVICES = ("rxe", HNS_ROCE, *CAPABLE_PROFILES, *QUIRKY_PROFILES, "hns-hip08", "mana", "usnic")
#: In place of an RDMA device: SMC-D, with buffers that the ends share, or that are copied.
SMCD_DEVICES = ("dibs-lo", "dibs-lo-copy")
SMCR_VERSIONS = ("2", "1")


class Options:
    """Reads NAME=value, which the Makefile passes on unexpanded as LAB_NAME."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ

    def allow_only(self, target: str, names: Sequence[str]) -> None:
        """Refuse a variable on the command line that `target` would ignore."""
        for name in self.text("GIVEN").split():
            if name not in (*names, "SMC_WR_CACHE"):
                close = difflib.get_close_matches(name.upper(), names, n=1)
                guess = f"did you mean {close[0]}? " if close else ""
                raise LabError(
                    f"'make {target}' has no option {name}",
                    f"{guess}it takes {', '.join(names)}; see 'make help'",
                )

    def text(self, name: str) -> str:
        """A value exactly as it was typed."""
        return self._environ.get(f"LAB_{name}", "")

    def choice(self, name: str, choices: Sequence[str]) -> str:
        """One of `choices`, of which the first is the default."""
        value = self.text(name).strip().lower() or choices[0]
        if value not in choices:
            raise self._invalid(name, f"one of {', '.join(choices)}")
        return value

    def subset(self, name: str, choices: Sequence[str], wanted: str = "") -> list[str]:
        """Some of `choices`, separated by commas or spaces. The default is all."""
        values = self.text(name).lower().replace(",", " ").split() or choices
        if not set(values) <= set(choices):
            raise self._invalid(name, wanted or f"one or more of {', '.join(choices)}")
        return [choice for choice in choices if choice in values]

    def number(self, name: str, default: int, low: int, high: int) -> int:
        """A whole number from `low` to `high`."""
        value = self.text(name).strip() or str(default)
        if not (value.isascii() and value.isdigit() and low <= int(value) <= high):
            raise self._invalid(name, f"a whole number from {low} to {high}")
        return int(value)

    def flag(self, name: str) -> bool:
        """A switch that is off by default."""
        off, on = ("0", "n", "no", "off", "false"), ("1", "y", "yes", "on", "true")
        value = self.text(name).strip().lower() or off[0]
        if value not in off + on:
            raise self._invalid(name, "0 or 1")
        return value in on

    def directory(self, name: str) -> Path | None:
        """A directory that exists, if one was given."""
        path = self.path(name)
        if path and not path.is_dir():
            raise self._invalid(name, "a directory that exists")
        return path

    def file(self, name: str) -> Path | None:
        """A file that exists, if one was given."""
        path = self.path(name)
        if path and not path.is_file():
            raise self._invalid(name, "a file that exists")
        return path

    def output(self, default: Path = REPO / "out") -> Path:
        """The directory OUT, for what the user takes away. It is made if need be."""
        path = self.path("OUT") or default
        if path.exists() and not path.is_dir():
            raise self._invalid("OUT", "a directory")
        path.mkdir(parents=True, exist_ok=True)
        return path

    def path(self, name: str) -> Path | None:
        """An absolute path, if one was given."""
        value = self.text(name).strip()
        return Path(value).expanduser().resolve() if value else None

    def _invalid(self, name: str, wanted: str) -> LabError:
        return LabError(f"{name}={self.text(name).strip()} is not valid", f"set {name} to {wanted}")
