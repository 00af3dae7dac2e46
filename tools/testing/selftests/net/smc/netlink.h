/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SMC_SELFTEST_NETLINK_H
#define SMC_SELFTEST_NETLINK_H

#include <libmnl/libmnl.h>

/* Returns 0, or the kernel's errno. */
int nl_talk(int bus, struct nlmsghdr *request, mnl_cb_t on_reply, void *arg);

/* The request is valid until this thread starts another. */
struct nlmsghdr *nl_start(uint16_t type, uint16_t flags);
struct nlmsghdr *genl_start(const char *family, uint8_t cmd, uint16_t flags);
void nl_put(struct nlmsghdr *request, uint16_t type, size_t len, const void *data);
void nl_put_string(struct nlmsghdr *request, uint16_t type, const char *value);
/* Exits if it fails. */
void genl_dump(const char *family, uint8_t cmd, mnl_cb_t on_reply, void *arg);

/* An attribute that is missing is NULL, and reads as an empty nest, 0 or "". */
const struct nlattr *genl_find(const struct nlmsghdr *reply, uint16_t type);
const struct nlattr *nl_find(const struct nlattr *nest, uint16_t type);
unsigned long long nl_uint(const struct nlattr *nest, uint16_t type);
const char *nl_string(const struct nlattr *nest, uint16_t type);

#endif
