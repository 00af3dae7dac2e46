# SPDX-License-Identifier: GPL-2.0

# Where lib.mk is, for builds outside a kernel tree.
KSFT_DIR ?= ../..

HOSTPKG_CONFIG := pkg-config
MNL_CFLAGS := $(shell $(HOSTPKG_CONFIG) --cflags libmnl 2>/dev/null)
MNL_LDLIBS := $(shell $(HOSTPKG_CONFIG) --libs libmnl 2>/dev/null || echo -lmnl)

CFLAGS += -O2 -Wall -Wextra -Wno-unused-parameter $(KHDR_INCLUDES) $(MNL_CFLAGS)
# The system's headers may lack smc_wr.h.
CFLAGS += -idirafter ../../../../../include/uapi
LDLIBS += $(MNL_LDLIBS)

TEST_PROGS_EXTENDED := \
	smc_peer.sh \
	smc_peer_dies.sh \
	smc_peer_stalls.sh \
	smc_peer_stock.sh \
	smc_power_off.sh \
	smc_wire.sh \
# end of TEST_PROGS_EXTENDED

TEST_PROGS := $(sort $(filter-out $(TEST_PROGS_EXTENDED),$(wildcard smc_*.sh)))

TEST_GEN_FILES := \
	libsmc_preload.so \
	smc_ctl \
	smc_parity \
	smc_stall \
	smc_steps \
	smc_steps_asan \
	smc_traffic \
# end of TEST_GEN_FILES

TEST_FILES := $(wildcard lib_*.sh) counters.awk $(KSFT_DIR)/kselftest/ktap_helpers.sh

TEST_GEN_MODS_DIR := $(if $(KDIR),test_modules)

LOCAL_HDRS += $(wildcard *.h)

include $(KSFT_DIR)/lib.mk

COMMON_SOURCES := common.c diag.c netlink.c parse.c
STEPS_SOURCES := $(wildcard steps_*.c) pattern.c $(COMMON_SOURCES)

$(OUTPUT)/smc_ctl: $(wildcard ctl_*.c) $(COMMON_SOURCES)

$(OUTPUT)/smc_parity: $(wildcard parity_*.c) $(COMMON_SOURCES)
$(OUTPUT)/smc_parity: LDLIBS += -pthread

$(OUTPUT)/smc_stall: $(wildcard stall_*.c) $(COMMON_SOURCES)
$(OUTPUT)/smc_stall: LDLIBS += -pthread

$(OUTPUT)/smc_steps: $(STEPS_SOURCES)

$(OUTPUT)/smc_steps_asan: smc_steps.c $(STEPS_SOURCES) $(LOCAL_HDRS)
	$(call msg,CC,,$@)
	$(Q)$(LINK.c) -O0 -fsanitize=address $(filter %.c,$^) $(LDLIBS) -o $@

$(OUTPUT)/smc_traffic: $(wildcard traffic_*.c) meter.c pattern.c $(COMMON_SOURCES)
$(OUTPUT)/smc_traffic: LDLIBS += -pthread

$(OUTPUT)/libsmc_preload.so: smc_preload.c
	$(call msg,CC,,$@)
	$(Q)$(CC) $(CFLAGS) -fPIC -shared $< -o $@
