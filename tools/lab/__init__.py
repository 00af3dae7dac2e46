# SPDX-License-Identifier: GPL-2.0
"""Builds the patched kernel and runs it in QEMU. The Makefile is the interface."""
