// SPDX-License-Identifier: GPL-2.0
/* Fails links of the test device. A script would spend most of the time starting programs. */

#include <err.h>
#include <linux/smc.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "ctl.h"
#include "kselftest.h"
#include "netlink.h"
#include "parse.h"

#define LINK_ACTIVE	3
#define GROUP_SYMMETRIC	2
#define POLL_US		5000
#define PATIENCE_POLLS	(60 * 1000000 / POLL_US)

struct survey {
	const char *device;
	unsigned long long group;	/* the one that is being listed */
	unsigned int groups, active;
	bool changing;
	/* The group and the ID of each link on the device. */
	unsigned long long links[32];
	unsigned int count;
};

static int note_link(const struct nlmsghdr *reply, void *arg)
{
	const struct nlattr *group = genl_find(reply, SMC_GEN_LGR_SMCR);
	const struct nlattr *link = genl_find(reply, SMC_GEN_LINK_SMCR);
	struct survey *seen = arg;

	if (group) {
		seen->group = nl_uint(group, SMC_NLA_LGR_R_ID);
		seen->groups++;
		seen->changing |= nl_uint(group, SMC_NLA_LGR_R_TYPE) != GROUP_SYMMETRIC;
	}
	if (!link)
		return MNL_CB_OK;
	seen->active += nl_uint(link, SMC_NLA_LINK_STATE) == LINK_ACTIVE;
	if (strcmp(nl_string(link, SMC_NLA_LINK_IB_DEV), seen->device))
		return MNL_CB_OK;
	if (seen->count == ARRAY_SIZE(seen->links))
		errx(1, "%s has more than %u links", seen->device, seen->count);
	seen->links[seen->count++] = seen->group << 8 | nl_uint(link, SMC_NLA_LINK_ID);
	return MNL_CB_OK;
}

static bool share_a_link(const struct survey *a, const struct survey *b)
{
	for (unsigned int i = 0; i < a->count; i++)
		for (unsigned int j = 0; j < b->count; j++)
			if (a->links[i] == b->links[j])
				return true;
	return false;
}

/* Waits until every group has two links, and @device has some, but none of @old. */
static struct survey await_links(const char *device, const struct survey *old, unsigned long done)
{
	for (int polls = 0; polls < PATIENCE_POLLS; polls++) {
		struct survey seen = { .device = device };

		genl_dump(SMC_GENL_FAMILY_NAME, SMC_NETLINK_GET_LINK_SMCR, note_link, &seen);
		if (!seen.changing && seen.active == 2 * seen.groups && seen.count &&
		    !share_a_link(&seen, old))
			return seen;
		usleep(POLL_US);
	}
	errx(1, "no new link on %s after %lu failovers", device, done);
}

static void fail_queue_pairs(const char *device)
{
	char path[128];
	FILE *file;

	snprintf(path, sizeof(path), "/sys/kernel/debug/ib_test/%s/fault", device);
	file = fopen(path, "w");
	if (!file || fputs("qp_fatal", file) < 0 || fclose(file))
		err(1, "%s", path);
}

void ctl_failover(char **args)
{
	unsigned long count = parse_number("COUNT", args[0], 1, UINT32_MAX);
	const struct survey none = {};
	char **device = args + 1;

	for (unsigned long done = 0; done < count; done++) {
		struct survey old = await_links(*device, &none, done);

		fail_queue_pairs(*device);
		await_links(*device, &old, done + 1);
		if (!*++device)
			device = args + 1;
	}
}
