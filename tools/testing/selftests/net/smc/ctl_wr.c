// SPDX-License-Identifier: GPL-2.0
/* The Rust layer's netlink family, in the words of its spec, smc_wr.yaml. */

#include <linux/genetlink.h>
#include <linux/smc_wr.h>
#include <stdio.h>

#include "ctl.h"
#include "netlink.h"
#include "parse.h"

static const char * const device_names[SMC_WR_A_DEV_MAX + 1] = {
	[SMC_WR_A_DEV_NAME] = "name",
	[SMC_WR_A_DEV_VECTORS] = "vectors",
	[SMC_WR_A_DEV_STEERING] = "steering",
	[SMC_WR_A_DEV_SHARED_RECV_BUFFERS] = "shared-recv-buffers",
};

static const char * const link_names[SMC_WR_A_LINK_MAX + 1] = {
	[SMC_WR_A_LINK_DEV_NAME] = "dev-name",
	[SMC_WR_A_LINK_QPN] = "qpn",
	[SMC_WR_A_LINK_PORT] = "port",
	[SMC_WR_A_LINK_GROUP_ID] = "group-id",
	[SMC_WR_A_LINK_LINK_ID] = "link-id",
	[SMC_WR_A_LINK_CONNECTIONS] = "connections",
	[SMC_WR_A_LINK_SLOTS] = "slots",
	[SMC_WR_A_LINK_SLOTS_IN_USE] = "slots-in-use",
	[SMC_WR_A_LINK_RECV_BUFFERS] = "recv-buffers",
	[SMC_WR_A_LINK_CQ_SIZE] = "cq-size",
	[SMC_WR_A_LINK_VECTOR] = "vector",
	[SMC_WR_A_LINK_RECV_BUFFERS_MAX] = "recv-buffers-max",
	[SMC_WR_A_LINK_SEND_WINDOW] = "send-window",
	[SMC_WR_A_LINK_CPU] = "cpu",
	[SMC_WR_A_LINK_ACTIVE_FLOWS] = "active-flows",
	[SMC_WR_A_LINK_MODERATION] = "moderation",
	[SMC_WR_A_LINK_FLOODING] = "flooding",
};

struct kind {
	const char * const *names;
	uint16_t max, device, counter;
};

/* The device, then each attribute that is one u32 or several, and last the counters. */
static int print_object(const struct nlmsghdr *reply, void *arg)
{
	const struct kind *kind = arg;
	const struct nlattr *attr = genl_find(reply, kind->device);

	printf("%s=%s", kind->names[kind->device], mnl_attr_get_str(attr));
	mnl_attr_for_each(attr, reply, GENL_HDRLEN) {
		const uint32_t *values = mnl_attr_get_payload(attr);
		uint16_t type = mnl_attr_get_type(attr);

		if (type > kind->max || type == kind->device || !kind->names[type])
			continue;
		printf(" %s=", kind->names[type]);
		for (size_t i = 0; i < mnl_attr_get_payload_len(attr) / sizeof(*values); i++)
			printf("%s%u", i ? "," : "", values[i]);
	}
	mnl_attr_for_each(attr, reply, GENL_HDRLEN)
		if (mnl_attr_get_type(attr) == kind->counter)
			printf(" %s=%llu", nl_string(attr, SMC_WR_A_COUNTER_NAME),
			       nl_uint(attr, SMC_WR_A_COUNTER_VALUE));
	putchar('\n');
	return MNL_CB_OK;
}

void ctl_wr_devices(char **args)
{
	struct kind kind = {
		device_names, SMC_WR_A_DEV_MAX, SMC_WR_A_DEV_NAME, SMC_WR_A_DEV_COUNTER,
	};

	genl_dump(SMC_WR_FAMILY_NAME, SMC_WR_CMD_DEV_GET, print_object, &kind);
}

void ctl_wr_links(char **args)
{
	struct kind kind = {
		link_names, SMC_WR_A_LINK_MAX, SMC_WR_A_LINK_DEV_NAME, SMC_WR_A_LINK_COUNTER,
	};

	genl_dump(SMC_WR_FAMILY_NAME, SMC_WR_CMD_LINK_GET, print_object, &kind);
}

void ctl_wr_steer(char **args)
{
	struct nlmsghdr *request = genl_start(SMC_WR_FAMILY_NAME, SMC_WR_CMD_DEV_SET, 0);
	uint32_t table[MAX_STEERING];
	size_t count;

	for (count = 0; args[count + 1]; count++)
		table[count] = parse_number("VECTOR", args[count + 1], 0, UINT32_MAX);
	nl_put_string(request, SMC_WR_A_DEV_NAME, args[0]);
	nl_put(request, SMC_WR_A_DEV_STEERING, count * sizeof(*table), table);
	ctl_submit(request, 0, "steering of", args[0]);
}

void ctl_wr_forget(char **args)
{
	ctl_submit(genl_start(SMC_WR_FAMILY_NAME, SMC_WR_CMD_PEER_DEL, 0), 0, "peers", "all");
}
