// SPDX-License-Identifier: GPL-2.0
/*
 * Translates between net/smc and the Rust work-request layer in wr/.
 *
 * link->wr is set before the link becomes usable, and is freed after
 * smc_wr_stop_link() has waited for the last hold.
 */

#include <linux/rcupdate.h>
#include <linux/unaligned.h>
#include <net/addrconf.h>

#include "smc.h"
#include "smc_ib.h"
#include "smc_llc.h"
#include "smc_wr.h"
#include "smc_wr_rs.h"

static_assert(sizeof(struct smc_wr_tx_pend_priv) ==
	      sizeof_field(struct smc_wr_receipt, priv));
static_assert(offsetof(struct smc_wr_receipt, priv) == 0);
static_assert(SMC_WR_TX_SIZE == SMC_WR_RS_TX_SIZE);
static_assert(SMC_WR_BUF_SIZE == SMC_WR_RS_SHORT_SIZE);
static_assert(SMC_WR_BUF_V2_SIZE == SMC_WR_RS_LONG_SIZE);

int smc_wr_rx_register_handler(struct smc_wr_rx_handler *handler)
{
	return smc_wr_rs_register(handler->type, handler, SMC_WR_TX_SIZE,
				  SMC_WR_BUF_V2_SIZE);
}

/* Devices and link groups */

bool smc_wr_admit_dev(struct ib_device *ibdev)
{
	return smc_wr_rs_admit(ibdev);
}

long smc_wr_setup_dev(struct smc_ib_device *smcibdev)
{
	struct smc_wr_rs_device *device;

	guard(mutex)(&smcibdev->mutex);
	if (smcibdev->wr)
		return 0;
	device = smc_wr_rs_device_new(smcibdev->ibdev);
	if (IS_ERR(device))
		return PTR_ERR(device);
	smcibdev->wr = device;
	return 0;
}

void smc_wr_cleanup_dev(struct smc_ib_device *smcibdev)
{
	guard(mutex)(&smcibdev->mutex);
	if (smcibdev->wr)
		smc_wr_rs_device_free(smcibdev->wr);
	smcibdev->wr = NULL;
}

int smc_wr_alloc_lgr_mem(struct smc_link_group *lgr)
{
	lgr->wr = smc_wr_rs_group_new();
	return PTR_ERR_OR_ZERO(lgr->wr);
}

void smc_wr_free_lgr_mem(struct smc_link_group *lgr)
{
	smc_wr_rs_group_free(lgr->wr);
	lgr->wr = NULL;
}

static void smc_wr_last_put(struct percpu_ref *ref)
{
	complete(&container_of(ref, struct smc_link, wr_tx_refs)->tx_ref_comp);
}

/* The life of a link */

int smc_wr_create_link(struct smc_link *link)
{
	const struct smc_wr_link_config config = {
		.port = link->ibport,
		.send_slots = link->max_send_wr,
		.recv_buffers = link->max_recv_wr,
		.shared_buffers = READ_ONCE(smc_wr_shared_recv_buffers),
		.slots_chosen = link->lgr->send_wr_chosen,
		.buffers_chosen = link->lgr->recv_wr_chosen,
		.v2 = link->lgr->smc_version == SMC_V2,
	};
	struct smc_wr_link_info info;
	struct smc_wr_rs_link *wr;
	int rc;

	init_completion(&link->tx_ref_comp);
	rc = percpu_ref_init(&link->wr_tx_refs, smc_wr_last_put, 0, GFP_KERNEL);
	if (rc)
		return rc;
	wr = smc_wr_rs_link_new(link->smcibdev->wr, link->lgr->wr, link,
				&config, &info);
	if (IS_ERR(wr)) {
		smc_wr_free_link_mem(link);
		return PTR_ERR(wr);
	}
	link->roce_pd = info.pd;
	link->qp_num = info.qp_num;
	rcu_assign_pointer(link->wr, wr);
	return 0;
}

int smc_wr_connect_link(struct smc_link *link)
{
	struct smc_link_group *lgr = link->lgr;
	bool routed = lgr->smc_version == SMC_V2 && lgr->uses_gateway;
	struct smc_wr_peer peer = {
		.sgid_index = link->sgid_index,
		.hop_limit = routed ? IPV6_DEFAULT_HOPLIMIT : 1,
		.traffic_class = READ_ONCE(smc_wr_traffic_class),
		.service_level = READ_ONCE(smc_wr_service_level),
		.port = link->ibport,
		.mtu = min(link->path_mtu, link->peer_mtu),
		.qp_num = link->peer_qpn,
		.psn = link->peer_psn,
	};
	struct smc_wr_rs_link *wr = smc_wr_hold(link);
	int rc;

	if (!wr)
		return -ENOLINK;
	memcpy(peer.gid, link->peer_gid, SMC_GID_SIZE);
	memcpy(peer.mac, routed ? lgr->nexthop_mac : link->peer_mac, ETH_ALEN);
	rc = smc_wr_rs_link_connect(wr, &peer);
	if (!rc && lgr->role == SMC_SERV)
		rc = smc_wr_start_link(link);
	smc_wr_tx_link_put(link);
	return rc;
}

int smc_wr_start_link(struct smc_link *link)
{
	struct smc_wr_rs_link *wr = smc_wr_hold(link);
	int rc;

	if (!wr)
		return -ENOLINK;
	rc = smc_wr_rs_link_start(wr, link->psn_initial);
	if (!rc)
		link->qp_attr.cur_qp_state = IB_QPS_RTS;
	smc_wr_tx_link_put(link);
	return rc;
}

/* Closing ends whatever the link's users are waiting for. */
void smc_wr_stop_link(struct smc_link *link)
{
	percpu_ref_kill(&link->wr_tx_refs);
	smc_wr_rs_link_stop(smc_wr_held(link));
	wait_for_completion(&link->tx_ref_comp);
}

void smc_wr_destroy_link(struct smc_link *link)
{
	struct smc_wr_rs_link *wr = rcu_replace_pointer(link->wr, NULL, true);

	link->roce_pd = NULL;
	/* its grace period also lets smc_wr_link_hold() finish with the counter */
	smc_wr_rs_link_free(wr);
}

void smc_wr_free_link_mem(struct smc_link *link)
{
	percpu_ref_exit(&link->wr_tx_refs);
}

/* Slots, for LLC. Their users have a hold. */

static struct smc_wr_receipt *smc_wr_slot(struct smc_wr_tx_pend_priv *priv)
{
	return (struct smc_wr_receipt *)priv;
}

int smc_wr_tx_get_llc_slot(struct smc_link *link, smc_wr_tx_handler handler,
			   struct smc_wr_buf **wr_buf,
			   struct smc_wr_tx_pend_priv **priv)
{
	return smc_wr_rs_take_llc_slot(smc_wr_held(link), handler, (void **)wr_buf,
				       false, (struct smc_wr_receipt **)priv,
				       in_softirq());
}

int smc_wr_tx_get_v2_slot(struct smc_link *link, smc_wr_tx_handler handler,
			  struct smc_wr_v2_buf **wr_buf,
			  struct smc_wr_tx_pend_priv **priv)
{
	return smc_wr_rs_take_llc_slot(smc_wr_held(link), handler, (void **)wr_buf,
				       true, (struct smc_wr_receipt **)priv,
				       in_softirq());
}

int smc_wr_tx_put_slot(struct smc_link *link, struct smc_wr_tx_pend_priv *priv)
{
	smc_wr_rs_return_slot(smc_wr_held(link), smc_wr_slot(priv));
	return 1;
}

int smc_wr_tx_v2_send(struct smc_link *link, struct smc_wr_tx_pend_priv *priv,
		      int len)
{
	return smc_wr_rs_send_control(smc_wr_held(link), smc_wr_slot(priv), len);
}

int smc_wr_tx_send(struct smc_link *link, struct smc_wr_tx_pend_priv *priv)
{
	return smc_wr_tx_v2_send(link, priv, SMC_WR_TX_SIZE);
}

int smc_wr_tx_send_wait(struct smc_link *link, struct smc_wr_tx_pend_priv *priv,
			unsigned long timeout)
{
	return smc_wr_rs_send_last(smc_wr_held(link), smc_wr_slot(priv), timeout);
}

/* The rest takes a link in any state. */

int smc_wr_reg_send(struct smc_link *link, struct ib_mr *mr)
{
	struct smc_wr_rs_link *wr = smc_wr_hold(link);
	int rc;

	if (!wr)
		return -ENOLINK;
	rc = smc_wr_rs_register_mr(wr, mr);
	smc_wr_tx_link_put(link);
	return rc;
}

void smc_wr_settle_link(struct smc_link *link, bool failed)
{
	struct smc_wr_rs_link *wr = smc_wr_hold(link);

	if (!wr)
		return;
	smc_wr_rs_settle(wr, failed);
	smc_wr_tx_link_put(link);
}

void smc_wr_tx_wait_no_pending_sends(struct smc_link *link)
{
	smc_wr_settle_link(link, false);
}

/* A link that is stopping gives no hold, and wakes its senders itself. */
void smc_wr_wakeup_tx_wait(struct smc_link *link)
{
	struct smc_wr_rs_link *wr = smc_wr_hold(link);

	if (!wr)
		return;
	smc_wr_rs_wake_senders(wr);
	smc_wr_tx_link_put(link);
}

/* Calls from the layer */

enum smc_wr_link_status smc_wr_glue_status(struct smc_link *link)
{
	if (!smc_link_sendable(link))
		return SMC_WR_LINK_GONE;
	return link->lgr->terminating ? SMC_WR_LINK_TERMINATING :
					SMC_WR_LINK_SENDABLE;
}

void smc_wr_glue_link_down(struct smc_link *link)
{
	smcr_link_down_cond_sched(link);
}

void smc_wr_glue_heard(struct smc_link *link)
{
	WRITE_ONCE(link->wr_rx_tstamp, jiffies);
}

bool smc_wr_glue_is_draining(struct smc_link *link)
{
	return READ_ONCE(link->lgr->draining);
}

static struct smc_link *smc_wr_spare(struct smc_link *link, int index)
{
	struct smc_link *other = &link->lgr->lnk[index];

	return other != link && smc_link_active(other) ? other : NULL;
}

void smc_wr_glue_probe_spares(struct smc_link *link)
{
	u8 user_data[16] = { 0 };
	struct smc_link *spare;
	int i;

	/* so that it does not wait for a slot */
	local_bh_disable();
	for (i = 0; i < SMC_LINKS_PER_LGR_MAX; i++) {
		spare = smc_wr_spare(link, i);
		if (spare)
			smc_llc_send_test_link(spare, user_data);
	}
	local_bh_enable();
}

bool smc_wr_glue_heard_spare(struct smc_link *link, u32 msecs)
{
	/* an answer can come in the same jiffy as its probe */
	unsigned long within = msecs_to_jiffies(msecs) + 1;
	struct smc_link *spare;
	int i;

	for (i = 0; i < SMC_LINKS_PER_LGR_MAX; i++) {
		spare = smc_wr_spare(link, i);
		if (spare && jiffies - READ_ONCE(spare->wr_rx_tstamp) <= within)
			return true;
	}
	return false;
}

bool smc_wr_glue_is_soft_roce(struct smc_link *link)
{
	return link->smcibdev->ibdev->ops.driver_id == RDMA_DRIVER_RXE;
}

void smc_wr_glue_received(struct smc_link *link,
			  const struct smc_wr_rx_handler *handler,
			  const u8 *message, u32 len)
{
	smc_wr_glue_heard(link);
	handler->handler(link, (void *)message, len);
}

void smc_wr_glue_describe(struct smc_link *link, struct smc_wr_link_state *state)
{
	state->port = link->ibport;
	state->group_id = get_unaligned((u32 *)link->lgr->id);
	state->link_id = link->link_id;
	state->connections = atomic_read(&link->conn_cnt);
	state->net_cookie = link->lgr->net_cookie;
}
