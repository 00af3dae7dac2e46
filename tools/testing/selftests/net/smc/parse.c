// SPDX-License-Identifier: GPL-2.0
/* Numbers on the command line. */

#include <ctype.h>
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include "parse.h"

#define MAX_SECONDS 1000000

uint64_t parse_number(const char *what, const char *text, uint64_t min, uint64_t max)
{
	unsigned int shift = 0;
	uint64_t value;
	char *end;

	value = strtoull(text, &end, text[0] == '0' && text[1] == 'x' ? 16 : 10);
	if (*end == 'K' || *end == 'M')
		shift = *end++ == 'K' ? 10 : 20;
	if (!isdigit((unsigned char)*text) || *end || value > max >> shift || value << shift < min)
		errx(EXIT_USAGE, "%s must be from %" PRIu64 " to %" PRIu64 ", not '%s'",
		     what, min, max, text);
	return value << shift;
}

double parse_seconds(const char *what, const char *text)
{
	char *end;
	double value = strtod(text, &end);

	if (!isdigit((unsigned char)*text) || *end || value > MAX_SECONDS)
		errx(EXIT_USAGE, "%s must be from 0 to %d seconds, not '%s'",
		     what, MAX_SECONDS, text);
	return value;
}
