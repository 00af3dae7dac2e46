/* SPDX-License-Identifier: GPL-2.0 */
/* What smc_wr.h declares in place of its inline helpers for the Rust layer */

#ifndef SMC_WR_GLUE_H
#define SMC_WR_GLUE_H

int smc_wr_init(void);
void smc_wr_exit(void);
bool smc_wr_admit_dev(struct ib_device *ibdev);
void smc_ib_cleanup_per_ibdev(struct smc_ib_device *smcibdev);

bool smc_wr_tx_link_hold(struct smc_link *link);
void smc_wr_tx_link_put(struct smc_link *link);
void smc_wr_wakeup_tx_wait(struct smc_link *link);
void smc_wr_stop_link(struct smc_link *link);

/* The request is part of a slot, and goes out in one chain with its message. */
static inline int smc_wr_tx_rdma_write(struct smc_link *link,
				       struct ib_rdma_wr *wr)
{
	return 0;
}

#endif /* SMC_WR_GLUE_H */
