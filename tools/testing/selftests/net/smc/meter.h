/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SMC_SELFTEST_METER_H
#define SMC_SELFTEST_METER_H

#include <stdint.h>

/* The start and the end of the timed window. */
void meter_open(void);
void meter_close(void);

/* Any thread may call this. It counts only within the window. */
void meter_note_latency(uint64_t nanoseconds);

/* Call it for each connection, with the messages that it had in the window. */
void meter_note_share(uint64_t messages);

/* Prints " key=value" for each figure that was noted. */
void meter_print(void);

#endif
