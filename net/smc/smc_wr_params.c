// SPDX-License-Identifier: GPL-2.0
/* The module parameters of the Rust work-request layer */

#include <linux/moduleparam.h>

#include "smc.h"
#include "smc_wr.h"
#include "smc_wr_rs.h"

/* 0 always turns the feature off. */
struct smc_wr_param {
	unsigned int *value;
	unsigned int min;
	unsigned int max;
};

static int smc_wr_param_set(const char *text, const struct kernel_param *kp)
{
	const struct smc_wr_param *param = kp->arg;
	unsigned int value;

	if (kstrtouint(text, 0, &value) ||
	    (value && (value < param->min || value > param->max))) {
		pr_info("smc: %s must be 0, or from %u to %u\n", kp->name,
			param->min, param->max);
		return -EINVAL;
	}
	WRITE_ONCE(*param->value, value);
	return 0;
}

static int smc_wr_param_get(char *buffer, const struct kernel_param *kp)
{
	const struct smc_wr_param *param = kp->arg;

	return sysfs_emit(buffer, "%u\n", READ_ONCE(*param->value));
}

#define SMC_WR_PARAM(name, least, most)						\
	static struct smc_wr_param name##_param = { &smc_wr_##name, least, most }; \
	module_param_call(name, smc_wr_param_set, smc_wr_param_get, &name##_param, 0644)

unsigned int smc_wr_shared_recv_buffers;
SMC_WR_PARAM(shared_recv_buffers, 16, 16384);
MODULE_PARM_DESC(shared_recv_buffers,
		 "Receive buffers that a device's new links share (default: 0, each has its own)");

unsigned int smc_wr_gather_usecs = 40;
SMC_WR_PARAM(gather_usecs, 1, 10000);
MODULE_PARM_DESC(gather_usecs,
		 "How long data waits for the next write (default: 40; 0: neither data nor an interrupt ever waits)");

static unsigned int smc_wr_defer_usecs = 20;
SMC_WR_PARAM(defer_usecs, 1, 10000);
MODULE_PARM_DESC(defer_usecs,
		 "The longest that a busy link puts off its interrupt (default: 20; 0: never)");

static unsigned int smc_wr_failover_timeout_ms = 750;
SMC_WR_PARAM(failover_timeout_ms, 750, 86400000);
MODULE_PARM_DESC(failover_timeout_ms,
		 "Leave a link that is silent this long while a spare is not (default: 750; 0: never)");

static unsigned int smc_wr_stall_timeout_ms = 900000;
SMC_WR_PARAM(stall_timeout_ms, 1000, 86400000);
MODULE_PARM_DESC(stall_timeout_ms,
		 "Take down any link that completes no send this long (default: 900000; 0: never)");

static bool smc_wr_short_conns_on_tcp = true;
module_param_named(short_conns_on_tcp, smc_wr_short_conns_on_tcp, bool, 0644);
MODULE_PARM_DESC(short_conns_on_tcp,
		 "Leave a service on TCP while it gets many connections, nearly all short (default: on)");

bool smc_wr_glue_short_conns_on_tcp(void)
{
	return READ_ONCE(smc_wr_short_conns_on_tcp);
}

unsigned int smc_wr_traffic_class;
SMC_WR_PARAM(traffic_class, 1, 255);
MODULE_PARM_DESC(traffic_class, "The traffic class of new links: 4 times the DSCP (default: 0)");

unsigned int smc_wr_service_level;
SMC_WR_PARAM(service_level, 1, 7);
MODULE_PARM_DESC(service_level, "The service level of new links (default: 0)");

void smc_wr_glue_settings(struct smc_wr_settings *settings)
{
	settings->defer_usecs = READ_ONCE(smc_wr_gather_usecs) ? READ_ONCE(smc_wr_defer_usecs) : 0;
	settings->failover_timeout_ms = READ_ONCE(smc_wr_failover_timeout_ms);
	settings->stall_timeout_ms = READ_ONCE(smc_wr_stall_timeout_ms);
}
