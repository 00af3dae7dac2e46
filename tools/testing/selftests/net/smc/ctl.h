/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SMC_SELFTEST_CTL_H
#define SMC_SELFTEST_CTL_H

#include "netlink.h"

#define MAX_STEERING 256

/* Exits, naming the @kind of thing and its @name, on an errno other than @harmless. */
void ctl_submit(struct nlmsghdr *request, int harmless, const char *kind, const char *name);

/* The commands of smc_ctl. @args ends with NULL. They exit when they fail. */
void ctl_eid_add(char **args);
void ctl_eid_del(char **args);
void ctl_pnet_add(char **args);
void ctl_pnet_del(char **args);
void ctl_devices(char **args);
void ctl_groups(char **args);
void ctl_links(char **args);
void ctl_stats(char **args);
void ctl_sockets(char **args);
void ctl_check(char **args);
void ctl_failover(char **args);
void ctl_wr_devices(char **args);
void ctl_wr_links(char **args);
void ctl_wr_steer(char **args);
void ctl_wr_forget(char **args);

#endif
