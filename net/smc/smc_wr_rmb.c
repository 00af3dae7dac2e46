// SPDX-License-Identifier: GPL-2.0
/*
 * Asks wr/peer for the size of an RMB that nobody has chosen, and tells it
 * how the RMB was used. A grant belongs to whoever may free the connection.
 */

#include <linux/dma-mapping.h>
#include <net/netns/generic.h>

#include "smc.h"
#include "smc_core.h"
#include "smc_ib.h"
#include "smc_mem.h"
#include "smc_netns.h"
#include "smc_wr.h"
#include "smc_wr_rs.h"

/* Each read syncs the whole RMB for such a device, and bounce buffers are few. */
static bool smc_wr_rmb_is_dear(struct smc_ib_device *smcibdev)
{
	struct device *dev = smcibdev->ibdev->dma_device;

	return smc_ib_may_bounce(smcibdev) ||
	       (IS_ENABLED(CONFIG_DMA_NEED_SYNC) && dev && !dev_dma_skip_sync(dev));
}

/* The size to try first, or 0 for the socket's own */
int smc_wr_rmb_size(struct smc_sock *smc)
{
	struct smc_wr_rmb_grant *grant = &smc->rmb_grant;
	const struct net *net = sock_net(&smc->sk);
	const struct smc_net *sn = net_generic(net, smc_net_id);

	if ((smc->sk.sk_userlocks & SOCK_RCVBUF_LOCK) || READ_ONCE(sn->rmem_chosen) ||
	    !smc->contact.port || smc_wr_rmb_is_dear(smc->conn.lnk->smcibdev))
		return 0;

	memcpy(grant->addr, smc->contact.addr, sizeof(grant->addr));
	grant->port = smc->contact.port;
	grant->is_server = smc->contact.is_server;
	smc_wr_rs_rmb_grant(sn->peers, grant, smc_mem_plenty(&smc->sk));
	return grant->size;
}

void smc_wr_rmb_release(struct smc_sock *smc)
{
	if (smc->rmb_grant.size)
		smc_wr_rs_rmb_release(smc_wr_peers(sock_net(&smc->sk)), &smc->rmb_grant,
				      READ_ONCE(smc->conn.bytes_received), smc->conn.rx_peak);
}
