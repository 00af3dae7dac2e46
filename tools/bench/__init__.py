# SPDX-License-Identifier: GPL-2.0
"""make bench: the Rust layer beside the C layer, on one vmlinux."""
