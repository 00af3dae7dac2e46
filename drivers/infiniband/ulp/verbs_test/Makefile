# SPDX-License-Identifier: GPL-2.0
obj-$(CONFIG_RUST_IB_VERBS_TEST) += ib_verbs_test.o
