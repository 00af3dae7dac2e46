// SPDX-License-Identifier: GPL-2.0
/* Listings of devices, link groups, links and statistics. */

#include <linux/smc.h>
#include <stdio.h>

#include "ctl.h"
#include "kselftest.h"
#include "netlink.h"

/* The kernel sends these enums' values, but its UAPI does not name them. */
static const char * const roles[] = { "client", "server" };
static const char * const link_states[] = { "unused", "inactive", "activating", "active" };
static const char * const buffer_types[] = { "physical", "virtual", "mixed" };
static const char * const group_types[] = {
	"none", "single", "symmetric", "asymmetric-peer", "asymmetric-local",
};

static const char *lookup(const char * const *names, size_t count, unsigned long long value)
{
	return value < count ? names[value] : "unknown";
}

#define NAME_OF(names, attrs, type) lookup(names, ARRAY_SIZE(names), nl_uint(attrs, type))

static int print_device(const struct nlmsghdr *reply, void *arg)
{
	const struct nlattr *device = genl_find(reply, SMC_GEN_DEV_SMCR);
	const struct nlattr *port = nl_find(device, SMC_NLA_DEV_PORT);

	printf("device=%s state=%s links=%llu pnetid=%s\n",
	       nl_string(device, SMC_NLA_DEV_IB_NAME),
	       nl_uint(port, SMC_NLA_DEV_PORT_STATE) ? "active" : "inactive",
	       nl_uint(port, SMC_NLA_DEV_PORT_LNK_CNT),
	       nl_string(port, SMC_NLA_DEV_PORT_PNETID));
	return MNL_CB_OK;
}

void ctl_devices(char **args)
{
	genl_dump(SMC_GENL_FAMILY_NAME, SMC_NETLINK_GET_DEV_SMCR, print_device, NULL);
}

static int print_group(const struct nlmsghdr *reply, void *arg)
{
	const struct nlattr *group = genl_find(reply, SMC_GEN_LGR_SMCR);
	const struct nlattr *v2 = nl_find(group, SMC_NLA_LGR_R_V2_COMMON);

	printf("group=%08llx role=%s type=%s version=%llu conns=%llu buffers=%s pnetid=%s\n",
	       nl_uint(group, SMC_NLA_LGR_R_ID),
	       NAME_OF(roles, group, SMC_NLA_LGR_R_ROLE),
	       NAME_OF(group_types, group, SMC_NLA_LGR_R_TYPE),
	       v2 ? nl_uint(v2, SMC_NLA_LGR_V2_VER) : 1,
	       nl_uint(group, SMC_NLA_LGR_R_CONNS_NUM),
	       NAME_OF(buffer_types, group, SMC_NLA_LGR_R_BUF_TYPE),
	       nl_string(group, SMC_NLA_LGR_R_PNETID));
	return MNL_CB_OK;
}

static int print_smcd_group(const struct nlmsghdr *reply, void *arg)
{
	const struct nlattr *group = genl_find(reply, SMC_GEN_LGR_SMCD);

	printf("group=%08llx conns=%llu mode=SMC-D\n", nl_uint(group, SMC_NLA_LGR_D_ID),
	       nl_uint(group, SMC_NLA_LGR_D_CONNS_NUM));
	return MNL_CB_OK;
}

void ctl_groups(char **args)
{
	genl_dump(SMC_GENL_FAMILY_NAME, SMC_NETLINK_GET_LGR_SMCR, print_group, NULL);
	genl_dump(SMC_GENL_FAMILY_NAME, SMC_NETLINK_GET_LGR_SMCD, print_smcd_group, NULL);
}

/* Each group comes in a message of its own, before those of its links. */
static int print_link(const struct nlmsghdr *reply, void *arg)
{
	const struct nlattr *group = genl_find(reply, SMC_GEN_LGR_SMCR);
	const struct nlattr *link = genl_find(reply, SMC_GEN_LINK_SMCR);
	unsigned long long *group_id = arg;

	if (group)
		*group_id = nl_uint(group, SMC_NLA_LGR_R_ID);
	if (link)
		printf("group=%08llx link=%llu device=%s state=%s conns=%llu\n", *group_id,
		       nl_uint(link, SMC_NLA_LINK_ID),
		       nl_string(link, SMC_NLA_LINK_IB_DEV),
		       NAME_OF(link_states, link, SMC_NLA_LINK_STATE),
		       nl_uint(link, SMC_NLA_LINK_CONN_CNT));
	return MNL_CB_OK;
}

void ctl_links(char **args)
{
	unsigned long long group_id = 0;

	genl_dump(SMC_GENL_FAMILY_NAME, SMC_NETLINK_GET_LINK_SMCR, print_link, &group_id);
}

static int add_fallbacks(const struct nlmsghdr *reply, void *arg)
{
	const struct nlattr *stats = genl_find(reply, SMC_GEN_FBACK_STATS);
	unsigned long long *fallbacks = arg;

	/* Only the first message has the totals. */
	*fallbacks += nl_uint(stats, SMC_NLA_FBACK_STATS_SRV_CNT) +
		      nl_uint(stats, SMC_NLA_FBACK_STATS_CLNT_CNT);
	return MNL_CB_OK;
}

static int print_stats(const struct nlmsghdr *reply, void *fallbacks)
{
	const struct nlattr *stats = genl_find(reply, SMC_GEN_STATS);
	const struct nlattr *smcr = nl_find(stats, SMC_NLA_STATS_SMCR_TECH);

	printf("smcr_connections=%llu fallbacks=%llu tx_bytes=%llu rx_bytes=%llu\n",
	       nl_uint(smcr, SMC_NLA_STATS_T_CLNT_V1_SUCC) +
	       nl_uint(smcr, SMC_NLA_STATS_T_CLNT_V2_SUCC) +
	       nl_uint(smcr, SMC_NLA_STATS_T_SRV_V1_SUCC) +
	       nl_uint(smcr, SMC_NLA_STATS_T_SRV_V2_SUCC),
	       *(unsigned long long *)fallbacks,
	       nl_uint(smcr, SMC_NLA_STATS_T_TX_BYTES),
	       nl_uint(smcr, SMC_NLA_STATS_T_RX_BYTES));
	return MNL_CB_OK;
}

void ctl_stats(char **args)
{
	unsigned long long fallbacks = 0;

	genl_dump(SMC_GENL_FAMILY_NAME, SMC_NETLINK_GET_FBACK_STATS, add_fallbacks, &fallbacks);
	genl_dump(SMC_GENL_FAMILY_NAME, SMC_NETLINK_GET_STATS, print_stats, &fallbacks);
}
