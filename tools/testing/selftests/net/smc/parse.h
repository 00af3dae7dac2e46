/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SMC_SELFTEST_PARSE_H
#define SMC_SELFTEST_PARSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXIT_USAGE 2

/* These exit with EXIT_USAGE, naming @what, unless @text is a number in range. */
uint64_t parse_number(const char *what, const char *text, uint64_t min, uint64_t max);
double parse_seconds(const char *what, const char *text);
/* Gives the place of @text among @names. */
unsigned int parse_name(const char *what, const char *text, const char * const *names,
			size_t count);

/* One long option. It sets one of @flag, @number, @seconds and @text, or calls @parse. */
struct setting {
	const char *name;
	bool *flag;
	unsigned int *number;
	unsigned int min, max;
	double *seconds;
	const char **text;
	void (*parse)(char *value);
	/* For the caller's own use. */
	unsigned int tags;
	bool given;
};

/* Takes the options, and returns the other arguments, of which there must be @operands. */
char **parse_settings(int argc, char **argv, struct setting *settings, size_t count,
		      int operands, const char *usage);

#endif
