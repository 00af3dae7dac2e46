// SPDX-License-Identifier: GPL-2.0
/* Just enough netlink that the tests need no library besides libc. */

#include <err.h>
#include <linux/genetlink.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "netlink.h"

static void nl_append(struct nl_request *req, const void *data, size_t len)
{
	if (req->hdr.nlmsg_len + NLMSG_ALIGN(len) > sizeof(*req))
		errx(1, "an argument is too long");
	memcpy((char *)req + req->hdr.nlmsg_len, data, len);
	req->hdr.nlmsg_len += NLMSG_ALIGN(len);
}

void nl_start(struct nl_request *req, uint16_t type, uint16_t flags, const void *head, size_t len)
{
	memset(req, 0, sizeof(*req));
	req->hdr.nlmsg_len = NLMSG_HDRLEN;
	req->hdr.nlmsg_type = type;
	req->hdr.nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
	nl_append(req, head, len);
}

void nl_put_string(struct nl_request *req, uint16_t type, const char *value)
{
	size_t len = strlen(value) + 1;
	struct nlattr attr = { .nla_len = NLA_HDRLEN + len, .nla_type = type };

	nl_append(req, &attr, sizeof(attr));
	nl_append(req, value, len);
}

int nl_talk(int protocol, struct nl_request *req, nl_reply_fn *on_reply, void *arg)
{
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);
	struct nlmsghdr buf[32768 / sizeof(struct nlmsghdr)];
	bool done = false;
	int status = 0;

	if (fd < 0 || send(fd, req, req->hdr.nlmsg_len, 0) < 0)
		err(1, "netlink request");

	while (!done) {
		ssize_t len = recv(fd, buf, sizeof(buf), 0);
		struct nlmsghdr *msg;

		if (len < 0)
			err(1, "netlink reply");
		for (msg = buf; !done && NLMSG_OK(msg, len); msg = NLMSG_NEXT(msg, len)) {
			done = msg->nlmsg_type == NLMSG_DONE || msg->nlmsg_type == NLMSG_ERROR;
			if (done)
				memcpy(&status, NLMSG_DATA(msg), sizeof(status));
			else if (on_reply)
				on_reply(msg, arg);
		}
	}
	close(fd);
	return status;
}

static void read_family_id(const struct nlmsghdr *reply, void *id)
{
	*(uint16_t *)id = nl_uint(nl_attrs_after(reply, GENL_HDRLEN), CTRL_ATTR_FAMILY_ID);
}

void genl_start(struct nl_request *req, const char *family, uint8_t cmd, uint16_t flags)
{
	struct genlmsghdr head = { .cmd = CTRL_CMD_GETFAMILY, .version = 1 };
	uint16_t id = 0;

	nl_start(req, GENL_ID_CTRL, 0, &head, sizeof(head));
	nl_put_string(req, CTRL_ATTR_FAMILY_NAME, family);
	if (nl_talk(NETLINK_GENERIC, req, read_family_id, &id))
		errx(1, "no netlink family %s: load the smc module", family);

	head.cmd = cmd;
	nl_start(req, id, flags, &head, sizeof(head));
}

struct nl_attrs nl_attrs_after(const struct nlmsghdr *msg, size_t head_len)
{
	size_t start = NLMSG_SPACE(head_len);

	if (msg->nlmsg_len < start)
		errx(1, "a netlink reply is too short");
	return (struct nl_attrs){ (const char *)msg + start, msg->nlmsg_len - start };
}

struct nl_attrs nl_find(struct nl_attrs attrs, uint16_t type)
{
	size_t at = 0;

	while (at + NLA_HDRLEN <= attrs.len) {
		const struct nlattr *attr = (const void *)(attrs.data + at);

		if (attr->nla_len < NLA_HDRLEN || at + attr->nla_len > attrs.len)
			break;
		if ((attr->nla_type & NLA_TYPE_MASK) == type)
			return (struct nl_attrs){ (const char *)(attr + 1),
						  attr->nla_len - NLA_HDRLEN };
		at += NLA_ALIGN(attr->nla_len);
	}
	return (struct nl_attrs){};
}

unsigned long long nl_uint(struct nl_attrs attrs, uint16_t type)
{
	struct nl_attrs value = nl_find(attrs, type);
	uint64_t wide;

	switch (value.len) {
	case sizeof(uint8_t):
		return *(const uint8_t *)value.data;
	case sizeof(uint16_t):
		return *(const uint16_t *)value.data;
	case sizeof(uint32_t):
		return *(const uint32_t *)value.data;
	case sizeof(uint64_t):
		memcpy(&wide, value.data, sizeof(wide));
		return wide;
	default:
		return 0;
	}
}

const char *nl_string(struct nl_attrs attrs, uint16_t type)
{
	struct nl_attrs value = nl_find(attrs, type);

	return value.len && !value.data[value.len - 1] ? value.data : "";
}
