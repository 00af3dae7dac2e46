/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SMC_SELFTEST_COMMON_H
#define SMC_SELFTEST_COMMON_H

/* What most of the programs need. Every failure ends the process, with its cause on stderr. */

#include <err.h>
#include <stdint.h>
#include <stdio.h>

/* Many threads can fail at once. The first keeps stderr, so that its line is whole. */
#define err(...)	(flockfile(stderr), err(__VA_ARGS__))
#define errx(...)	(flockfile(stderr), errx(__VA_ARGS__))

#define COUNT(array)	(sizeof(array) / sizeof((array)[0]))

/* Only in the headers of Linux 6.11 and later */
#define INET_PROTO_SMC	256

enum side { CLIENT, SERVER, NEITHER };

/* "client" and "server" */
extern const char * const side_names[NEITHER];

/* Moves this thread into that side's network namespace. */
void enter_namespace(enum side side);
/* Raises the limit on open files to @count sockets and a few more. */
void allow_sockets(unsigned int count);
/* Nanoseconds of CLOCK_MONOTONIC. */
uint64_t now_ns(void);

#endif
