/* SPDX-License-Identifier: GPL-2.0 */
/* What smc_wr.h declares in place of its inline helpers for the Rust layer */

#ifndef SMC_WR_GLUE_H
#define SMC_WR_GLUE_H

#include <linux/sysctl.h>

int smc_wr_init(void);
void smc_wr_exit(void);
int smc_wr_nl_init(void);
void smc_wr_nl_exit(void);
bool smc_wr_admit_dev(struct ib_device *ibdev);
void smc_ib_cleanup_per_ibdev(struct smc_ib_device *smcibdev);
void smc_wr_lgr_init(struct smc_link_group *lgr, struct net *net);

proc_handler smc_wr_send_wr_sysctl;
proc_handler smc_wr_recv_wr_sysctl;

bool smc_wr_tx_link_hold(struct smc_link *link);
void smc_wr_tx_link_put(struct smc_link *link);
int smc_wr_tx_get_llc_slot(struct smc_link *link, smc_wr_tx_handler handler,
			   struct smc_wr_buf **wr_buf,
			   struct smc_wr_tx_pend_priv **priv);
void smc_wr_wakeup_tx_wait(struct smc_link *link);
void smc_wr_stop_link(struct smc_link *link);
void smc_wr_settle_link(struct smc_link *link, bool failed);

/* The request is part of a slot, and goes out in one chain with its message. */
static inline int smc_wr_tx_rdma_write(struct smc_link *link,
				       struct ib_rdma_wr *wr)
{
	return 0;
}

#endif /* SMC_WR_GLUE_H */
