/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* The generic netlink family of the SMC-R work-request layer */

#ifndef _UAPI_LINUX_SMC_WR_H
#define _UAPI_LINUX_SMC_WR_H

#define SMC_WR_FAMILY_NAME	"smc_wr"
#define SMC_WR_FAMILY_VERSION	1

enum {
	SMC_WR_CMD_DEV_GET = 1,		/* dump */
	SMC_WR_CMD_DEV_SET,		/* NAME and STEERING; CAP_NET_ADMIN */
	SMC_WR_CMD_LINK_GET,		/* dump */

	__SMC_WR_CMD_MAX,
	SMC_WR_CMD_MAX = (__SMC_WR_CMD_MAX - 1)
};

enum {
	SMC_WR_A_COUNTER_NAME = 1,	/* string */
	SMC_WR_A_COUNTER_VALUE,		/* u64 */
	SMC_WR_A_COUNTER_PAD,

	__SMC_WR_A_COUNTER_MAX,
	SMC_WR_A_COUNTER_MAX = (__SMC_WR_A_COUNTER_MAX - 1)
};

enum {
	SMC_WR_A_DEV_NAME = 1,		/* string */
	SMC_WR_A_DEV_COUNTER,		/* nest, one for each counter */
	SMC_WR_A_DEV_VECTORS,		/* u32 */
	SMC_WR_A_DEV_STEERING,		/* array of u32 */

	__SMC_WR_A_DEV_MAX,
	SMC_WR_A_DEV_MAX = (__SMC_WR_A_DEV_MAX - 1)
};

/* All but the first two are u32. */
enum {
	SMC_WR_A_LINK_DEV_NAME = 1,	/* string */
	SMC_WR_A_LINK_COUNTER,		/* nest, one for each counter */
	SMC_WR_A_LINK_QPN,
	SMC_WR_A_LINK_PORT,
	SMC_WR_A_LINK_GROUP_ID,
	SMC_WR_A_LINK_LINK_ID,
	SMC_WR_A_LINK_CONNECTIONS,
	SMC_WR_A_LINK_SLOTS,
	SMC_WR_A_LINK_SLOTS_IN_USE,
	SMC_WR_A_LINK_RECV_BUFFERS,
	SMC_WR_A_LINK_CQ_SIZE,
	SMC_WR_A_LINK_VECTOR,

	__SMC_WR_A_LINK_MAX,
	SMC_WR_A_LINK_MAX = (__SMC_WR_A_LINK_MAX - 1)
};

#endif /* _UAPI_LINUX_SMC_WR_H */
