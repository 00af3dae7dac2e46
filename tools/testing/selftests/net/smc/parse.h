/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SMC_SELFTEST_PARSE_H
#define SMC_SELFTEST_PARSE_H

#include <stdint.h>

#define EXIT_USAGE 2

/* These exit with EXIT_USAGE, naming @what, unless @text is a number in range. */
uint64_t parse_number(const char *what, const char *text, uint64_t min, uint64_t max);
double parse_seconds(const char *what, const char *text);

#endif
