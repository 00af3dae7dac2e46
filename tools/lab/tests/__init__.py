# SPDX-License-Identifier: GPL-2.0
"""Tests of the lab: test_*.py need no kernel, and boot_*.py boot guests."""
