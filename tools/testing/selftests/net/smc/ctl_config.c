// SPDX-License-Identifier: GPL-2.0
/* The tables of EIDs and pnetids. Deleting what is not there succeeds. */

#include <err.h>
#include <errno.h>
#include <linux/smc.h>
#include <stdio.h>
#include <string.h>

#include "ctl.h"
#include "netlink.h"
#include "parse.h"

void ctl_submit(struct nlmsghdr *request, int harmless, const char *kind, const char *name)
{
	errno = nl_talk(NETLINK_GENERIC, request, NULL, NULL);
	if (errno && errno != harmless)
		err(1, "%s '%s'", kind, name);
}

static void change_eid(uint8_t cmd, int harmless, const char *name)
{
	const char *allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-";
	char padded[SMC_MAX_EID_LEN + 1];
	struct nlmsghdr *req;

	if (strlen(name) > SMC_MAX_EID_LEN || name[strspn(name, allowed)])
		errx(EXIT_USAGE, "an EID is up to %d of A-Z, 0-9, '.' and '-', not '%s'",
		     SMC_MAX_EID_LEN, name);
	snprintf(padded, sizeof(padded), "%-*s", SMC_MAX_EID_LEN, name);

	req = genl_start(SMC_GENL_FAMILY_NAME, cmd, 0);
	nl_put_string(req, SMC_NLA_EID_TABLE_ENTRY, padded);
	ctl_submit(req, harmless, "EID", name);
}

void ctl_eid_add(char **args)
{
	change_eid(SMC_NETLINK_ADD_UEID, EEXIST, args[0]);
}

void ctl_eid_del(char **args)
{
	change_eid(SMC_NETLINK_REMOVE_UEID, ENOENT, args[0]);
}

void ctl_pnet_add(char **args)
{
	int is_eth = !strcmp(args[1], "eth");
	struct nlmsghdr *req;

	if (!is_eth && strcmp(args[1], "ib"))
		errx(EXIT_USAGE, "a device is 'eth' or 'ib', not '%s'", args[1]);

	req = genl_start(SMCR_GENL_FAMILY_NAME, SMC_PNETID_ADD, 0);
	nl_put_string(req, SMC_PNETID_NAME, args[0]);
	nl_put_string(req, is_eth ? SMC_PNETID_ETHNAME : SMC_PNETID_IBNAME, args[2]);
	/* EEXIST may mean another pnetid, or an RDMA name outside the initial namespace. */
	ctl_submit(req, 0, "pnetid for", args[2]);
}

void ctl_pnet_del(char **args)
{
	struct nlmsghdr *req = genl_start(SMCR_GENL_FAMILY_NAME, SMC_PNETID_DEL, 0);

	nl_put_string(req, SMC_PNETID_NAME, args[0]);
	ctl_submit(req, ENOENT, "pnetid", args[0]);
}
