/* SPDX-License-Identifier: GPL-2.0 */
/* The few functions of QEMU that count.c calls. Debian ships no qemu-plugin.h. */

#include <stddef.h>
#include <stdint.h>

size_t qemu_plugin_tb_n_insns(const void *tb);
uint64_t qemu_plugin_tb_vaddr(const void *tb);
void *qemu_plugin_tb_get_insn(const void *tb, size_t index);
size_t qemu_plugin_insn_size(const void *insn);
void *qemu_plugin_insn_haddr(const void *insn);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*cb)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_inline(void *tb, int add, void *counter, uint64_t amount);
void qemu_plugin_register_vcpu_tb_exec_cb(void *tb, void (*cb)(unsigned int, void *), int flags,
					  void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(void *insn, void (*cb)(unsigned int, void *), int flags,
					    void *data);
