// SPDX-License-Identifier: GPL-2.0
/* Requests and their replies, through libmnl. */

#include <err.h>
#include <errno.h>
#include <linux/genetlink.h>
#include <string.h>

#include "netlink.h"

#define REQUEST_SIZE	2048
#define REPLY_SIZE	32768

/* libmnl would overlook the error that ends a dump. */
static int read_status(const struct nlmsghdr *reply, void *arg)
{
	errno = -*(int *)mnl_nlmsg_get_payload(reply);
	return errno ? MNL_CB_ERROR : MNL_CB_STOP;
}

int nl_talk(int bus, struct nlmsghdr *request, mnl_cb_t on_reply, void *arg)
{
	mnl_cb_t endings[] = { [NLMSG_ERROR] = read_status, [NLMSG_DONE] = read_status };
	struct mnl_socket *sock = mnl_socket_open2(bus, SOCK_CLOEXEC);
	struct nlmsghdr buf[REPLY_SIZE / sizeof(struct nlmsghdr)];
	int status;

	if (!sock || mnl_socket_sendto(sock, request, request->nlmsg_len) < 0)
		err(1, "netlink request");
	do {
		ssize_t len = mnl_socket_recvfrom(sock, buf, sizeof(buf));

		if (len < 0)
			err(1, "netlink reply");
		status = mnl_cb_run2(buf, len, 0, 0, on_reply, arg, endings,
				     MNL_ARRAY_SIZE(endings));
	} while (status == MNL_CB_OK);
	status = status == MNL_CB_ERROR ? errno : 0;
	mnl_socket_close(sock);
	return status;
}

struct nlmsghdr *nl_start(uint16_t type, uint16_t flags)
{
	static __thread struct nlmsghdr buf[REQUEST_SIZE / sizeof(struct nlmsghdr)];
	struct nlmsghdr *request = mnl_nlmsg_put_header(buf);

	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
	return request;
}

void nl_put(struct nlmsghdr *request, uint16_t type, size_t len, const void *data)
{
	if (!mnl_attr_put_check(request, REQUEST_SIZE, type, len, data))
		errx(1, "an argument is too long");
}

void nl_put_string(struct nlmsghdr *request, uint16_t type, const char *value)
{
	nl_put(request, type, strlen(value) + 1, value);
}

static struct nlmsghdr *genl_start_by_id(uint16_t id, uint8_t cmd, uint16_t flags)
{
	struct nlmsghdr *request = nl_start(id, flags);
	struct genlmsghdr *head = mnl_nlmsg_put_extra_header(request, sizeof(*head));

	*head = (struct genlmsghdr){ .cmd = cmd, .version = 1 };
	return request;
}

static int read_family_id(const struct nlmsghdr *reply, void *id)
{
	*(uint16_t *)id = mnl_attr_get_u16(genl_find(reply, CTRL_ATTR_FAMILY_ID));
	return MNL_CB_OK;
}

struct nlmsghdr *genl_start(const char *family, uint8_t cmd, uint16_t flags)
{
	struct nlmsghdr *request = genl_start_by_id(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, 0);
	uint16_t id = 0;

	nl_put_string(request, CTRL_ATTR_FAMILY_NAME, family);
	if (nl_talk(NETLINK_GENERIC, request, read_family_id, &id))
		errx(1, "no netlink family %s: load the smc module that has it", family);
	return genl_start_by_id(id, cmd, flags);
}

void genl_dump(const char *family, uint8_t cmd, mnl_cb_t on_reply, void *arg)
{
	errno = nl_talk(NETLINK_GENERIC, genl_start(family, cmd, NLM_F_DUMP), on_reply, arg);
	if (errno)
		err(1, "cannot list");
}

const struct nlattr *genl_find(const struct nlmsghdr *reply, uint16_t type)
{
	const struct nlattr *attr;

	mnl_attr_for_each(attr, reply, GENL_HDRLEN)
		if (mnl_attr_get_type(attr) == type)
			return attr;
	return NULL;
}

const struct nlattr *nl_find(const struct nlattr *nest, uint16_t type)
{
	const struct nlattr *attr;

	if (!nest)
		return NULL;
	mnl_attr_for_each_nested(attr, nest)
		if (mnl_attr_get_type(attr) == type)
			return attr;
	return NULL;
}

unsigned long long nl_uint(const struct nlattr *nest, uint16_t type)
{
	const struct nlattr *attr = nl_find(nest, type);

	switch (attr ? mnl_attr_get_payload_len(attr) : 0) {
	case sizeof(uint8_t):
		return mnl_attr_get_u8(attr);
	case sizeof(uint32_t):
		return mnl_attr_get_u32(attr);
	case sizeof(uint64_t):
		return mnl_attr_get_u64(attr);
	case 0:
		return 0;
	default:
		errx(1, "attribute %u is no number", type);
	}
}

const char *nl_string(const struct nlattr *nest, uint16_t type)
{
	const struct nlattr *attr = nl_find(nest, type);

	return attr && !mnl_attr_validate(attr, MNL_TYPE_NUL_STRING) ? mnl_attr_get_str(attr) : "";
}
