# SPDX-License-Identifier: GPL-2.0

obj-$(CONFIG_RDMA_TEST_DEVICE) += ib_test.o
obj-$(CONFIG_RDMA_TEST_DEVICE_KUNIT_TEST) += ib_test_kunit.o
