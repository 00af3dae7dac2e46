// SPDX-License-Identifier: GPL-2.0
/* The command line. */

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "parse.h"

#define MAX_SECONDS	1000000
#define MAX_SETTINGS	48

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

unsigned int parse_name(const char *what, const char *text, const char * const *names,
			size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(text, names[i]))
			return i;
	errx(EXIT_USAGE, "there is no %s '%s'", what, text);
}

static void apply(struct setting *setting, char *value)
{
	char what[32];

	snprintf(what, sizeof(what), "--%s", setting->name);
	setting->given = true;
	if (setting->flag)
		*setting->flag = true;
	else if (setting->number)
		*setting->number = parse_number(what, value, setting->min, setting->max);
	else if (setting->seconds)
		*setting->seconds = parse_seconds(what, value);
	else if (setting->text)
		*setting->text = value;
	else
		setting->parse(value);
}

char **parse_settings(int argc, char **argv, struct setting *settings, size_t count,
		      int operands, const char *usage)
{
	struct option options[MAX_SETTINGS + 1] = {};
	int key;

	for (size_t i = 0; i < count && i < MAX_SETTINGS; i++)
		options[i] = (struct option){ settings[i].name, !settings[i].flag, NULL, i };
	while ((key = getopt_long(argc, argv, "", options, NULL)) != -1 && key != '?')
		apply(&settings[key], optarg);
	if (key == -1 && argc - optind == operands)
		return argv + optind;

	fprintf(stderr, "usage: %s %s [options]\n", program_invocation_short_name, usage);
	for (size_t i = 0; i < count; i++)
		fprintf(stderr, "  --%s%s\n", settings[i].name, settings[i].flag ? "" : " VALUE");
	fputs("The README of the SMC selftests explains them.\n", stderr);
	exit(EXIT_USAGE);
}
