// SPDX-License-Identifier: GPL-2.0
/*
 * A QEMU plugin that counts how often each block of guest code runs between
 * the marks of the selftests' meter.c. At each closing mark it appends a line
 * of "address:instructions:runs" words to the file "counts".
 *
 * PLUGIN_API is 1 for QEMU 7, and 2 from QEMU 9.
 */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugin_api.h"

#define MARK		"\x0f\x1f\x80SMC"
#define MARK_SIZE	7

struct block {
	uint64_t address;
	uint64_t runs;
	size_t instructions;
	struct block *next;
};

const int qemu_plugin_version = PLUGIN_API;
static struct block *blocks;

static void on_open(unsigned int cpu, void *unused)
{
	for (struct block *block = blocks; block; block = block->next)
		block->runs = 0;
}

static void on_close(unsigned int cpu, void *unused)
{
	FILE *file = fopen("counts", "a");

	if (!file)
		abort();
	for (struct block *block = blocks; block; block = block->next) {
		if (block->runs)
			fprintf(file, "%" PRIx64 ":%zu:%" PRIu64 " ", block->address,
				block->instructions, block->runs);
	}
	fputc('\n', file);
	fclose(file);
}

#if PLUGIN_API == 1
#define count_runs(tb, runs) qemu_plugin_register_vcpu_tb_exec_inline(tb, 0, runs, 1)
#else
static void on_run(unsigned int cpu, void *runs)
{
	++*(uint64_t *)runs;
}

#define count_runs(tb, runs) qemu_plugin_register_vcpu_tb_exec_cb(tb, on_run, 0, runs)
#endif

static void on_translation(uint64_t id, void *tb)
{
	struct block *block = calloc(1, sizeof(*block));

	if (!block)
		abort();
	block->address = qemu_plugin_tb_vaddr(tb);
	block->instructions = qemu_plugin_tb_n_insns(tb);
	block->next = blocks;
	blocks = block;
	count_runs(tb, &block->runs);

	for (size_t i = 0; i < block->instructions; i++) {
		void *insn = qemu_plugin_tb_get_insn(tb, i);
		const char *code = qemu_plugin_insn_haddr(insn);

		/* A mark is aligned, so all of it is in the page at hand. */
		if (code && !((uintptr_t)code % 8) && qemu_plugin_insn_size(insn) == MARK_SIZE &&
		    !memcmp(code, MARK, MARK_SIZE - 1))
			qemu_plugin_register_vcpu_insn_exec_cb(insn, code[MARK_SIZE - 1] ?
							       on_close : on_open, 0, NULL);
	}
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
	return 0;
}
