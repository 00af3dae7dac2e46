/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SMC_SELFTEST_NETLINK_H
#define SMC_SELFTEST_NETLINK_H

#include <linux/netlink.h>
#include <stddef.h>
#include <stdint.h>

struct nl_request {
	struct nlmsghdr hdr;
	char payload[256];
};

/* A run of attributes. A missing nest is an empty run. */
struct nl_attrs {
	const char *data;
	size_t len;
};

typedef void nl_reply_fn(const struct nlmsghdr *reply, void *arg);

void nl_start(struct nl_request *req, uint16_t type, uint16_t flags, const void *head, size_t len);
void nl_put_string(struct nl_request *req, uint16_t type, const char *value);
/* Returns 0, or the kernel's negative errno. */
int nl_talk(int protocol, struct nl_request *req, nl_reply_fn *on_reply, void *arg);

void genl_start(struct nl_request *req, const char *family, uint8_t cmd, uint16_t flags);

struct nl_attrs nl_attrs_after(const struct nlmsghdr *msg, size_t head_len);
/* The payload of the attribute; its data is NULL if there is none. */
struct nl_attrs nl_find(struct nl_attrs attrs, uint16_t type);
/* An integer of any width, or 0 if there is none. */
unsigned long long nl_uint(struct nl_attrs attrs, uint16_t type);
const char *nl_string(struct nl_attrs attrs, uint16_t type);

#endif
