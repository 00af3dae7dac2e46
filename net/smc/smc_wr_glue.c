// SPDX-License-Identifier: GPL-2.0
/*
 * Translates between net/smc and the Rust work-request layer in wr/.
 *
 * link->wr is set before the link becomes usable, and is freed a grace period
 * after smc_wr_stop_link() has waited for the last hold.
 */

#include <linux/moduleparam.h>
#include <linux/rcupdate.h>
#include <linux/unaligned.h>
#include <net/addrconf.h>
#include <net/netns/generic.h>

#include "smc.h"
#include "smc_cdc.h"
#include "smc_ib.h"
#include "smc_netns.h"
#include "smc_wr.h"
#include "smc_wr_rs.h"

static_assert(sizeof(struct smc_wr_tx_pend_priv) ==
	      sizeof_field(struct smc_wr_receipt, priv));
static_assert(sizeof(struct smc_rdma_wr) ==
	      sizeof_field(struct smc_wr_draft, writes));
static_assert(SMC_IB_MAX_SEND_SGE == SMC_WR_RS_MAX_SGES);
static_assert(SMC_WR_BUF_SIZE == SMC_WR_RS_SHORT_SIZE);
static_assert(SMC_WR_BUF_V2_SIZE == SMC_WR_RS_LONG_SIZE);

static struct smc_wr_rs_layer *smc_wr_layer;

#define SMC_WR_MIN_SHARED	16
#define SMC_WR_MAX_SHARED	16384

static unsigned int shared_recv_buffers;

static int smc_wr_set_shared(const char *text, const struct kernel_param *kp)
{
	int rc = param_set_uint_minmax(text, kp, 0, 0);

	if (rc)
		rc = param_set_uint_minmax(text, kp, SMC_WR_MIN_SHARED, SMC_WR_MAX_SHARED);
	if (rc)
		pr_info("smc: shared_recv_buffers must be 0, or from %d to %d\n",
			SMC_WR_MIN_SHARED, SMC_WR_MAX_SHARED);
	return rc;
}

module_param_call(shared_recv_buffers, smc_wr_set_shared, param_get_uint,
		  &shared_recv_buffers, 0644);
MODULE_PARM_DESC(shared_recv_buffers,
		 "Receive buffers that a device's new links share (default: 0, each has its own)");

int __init smc_wr_init(void)
{
	int rc;

	smc_wr_layer = smc_wr_rs_init();
	if (IS_ERR(smc_wr_layer))
		return PTR_ERR(smc_wr_layer);
	rc = smc_wr_nl_init();
	if (rc)
		smc_wr_rs_exit(smc_wr_layer);
	return rc;
}

void smc_wr_exit(void)
{
	smc_wr_nl_exit();
	smc_wr_rs_exit(smc_wr_layer);
}

int smc_wr_rx_register_handler(struct smc_wr_rx_handler *handler)
{
	if (handler->type == SMC_CDC_MSG_TYPE)
		return smc_wr_rs_register(handler->type, handler,
					  offsetof(struct smc_cdc_msg, reserved),
					  SMC_WR_BUF_SIZE, false);
	/* LLC flows have no lock against a group's other links */
	return smc_wr_rs_register(handler->type, handler, SMC_WR_TX_SIZE,
				  SMC_WR_BUF_V2_SIZE, true);
}

/* Devices and link groups */

bool smc_wr_admit_dev(struct ib_device *ibdev)
{
	return smc_wr_rs_admit(ibdev);
}

long smc_ib_setup_per_ibdev(struct smc_ib_device *smcibdev)
{
	struct smc_wr_rs_device *device;

	guard(mutex)(&smcibdev->mutex);
	if (smcibdev->wr)
		return 0;
	device = smc_wr_rs_device_new(smc_wr_layer, smcibdev->ibdev);
	if (IS_ERR(device))
		return PTR_ERR(device);
	smcibdev->wr = device;
	return 0;
}

void smc_ib_cleanup_per_ibdev(struct smc_ib_device *smcibdev)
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

#ifdef CONFIG_SYSCTL
/* A depth follows the load until someone writes its sysctl. */
static int smc_wr_depth_sysctl(const struct ctl_table *ctl, int write,
			       void *buffer, size_t *lenp, loff_t *ppos,
			       bool *fixed)
{
	int rc = proc_dointvec_minmax(ctl, write, buffer, lenp, ppos);

	if (write && !rc)
		WRITE_ONCE(*fixed, true);
	return rc;
}

int smc_wr_send_wr_sysctl(const struct ctl_table *ctl, int write, void *buffer,
			  size_t *lenp, loff_t *ppos)
{
	struct net *net = container_of(ctl->data, struct net,
				       smc.sysctl_smcr_max_send_wr);
	struct smc_net *sn = net_generic(net, smc_net_id);

	return smc_wr_depth_sysctl(ctl, write, buffer, lenp, ppos,
				   &sn->fixed_send_wr);
}

int smc_wr_recv_wr_sysctl(const struct ctl_table *ctl, int write, void *buffer,
			  size_t *lenp, loff_t *ppos)
{
	struct net *net = container_of(ctl->data, struct net,
				       smc.sysctl_smcr_max_recv_wr);
	struct smc_net *sn = net_generic(net, smc_net_id);

	return smc_wr_depth_sysctl(ctl, write, buffer, lenp, ppos,
				   &sn->fixed_recv_wr);
}
#endif

void smc_wr_lgr_init(struct smc_link_group *lgr, struct net *net)
{
	struct smc_net *sn = net_generic(net, smc_net_id);

	lgr->fixed_send_wr = READ_ONCE(sn->fixed_send_wr);
	lgr->fixed_recv_wr = READ_ONCE(sn->fixed_recv_wr);
	lgr->net_cookie = net->net_cookie;
}

void smc_wr_free_lgr_mem(struct smc_link_group *lgr)
{
	smc_wr_rs_group_free(lgr->wr);
	lgr->wr = NULL;
}

/* Holds */

static struct smc_wr_rs_link *smc_wr_hold(struct smc_link *link)
{
	struct smc_wr_rs_link *wr;

	guard(rcu)();
	wr = rcu_dereference(link->wr);
	return wr && smc_wr_rs_link_hold(wr) ? wr : NULL;
}

/* For callers that have a hold, and for the one that clears the link */
static struct smc_wr_rs_link *smc_wr_held(struct smc_link *link)
{
	return rcu_dereference_protected(link->wr, true);
}

bool smc_wr_tx_link_hold(struct smc_link *link)
{
	return smc_link_sendable(link) && smc_wr_hold(link);
}

void smc_wr_tx_link_put(struct smc_link *link)
{
	guard(rcu)();
	smc_wr_rs_link_put(smc_wr_held(link));
}

/* The life of a link */

/* Makes the PD, the CQ and the QP as well, all sized together. */
int smc_wr_alloc_link_mem(struct smc_link *link)
{
	const struct smc_wr_link_config config = {
		.port = link->ibport,
		.send_slots = link->max_send_wr,
		.recv_buffers = link->max_recv_wr,
		.shared_buffers = READ_ONCE(shared_recv_buffers),
		.fixed_slots = link->lgr->fixed_send_wr,
		.fixed_buffers = link->lgr->fixed_recv_wr,
		.v2 = link->lgr->smc_version == SMC_V2,
	};
	struct smc_wr_link_info info;
	struct smc_wr_rs_link *wr;

	wr = smc_wr_rs_link_new(link->smcibdev->wr, link->lgr->wr, link,
				&config, &info);
	if (IS_ERR(wr))
		return PTR_ERR(wr);
	link->roce_pd = info.pd;
	link->qp_num = info.qp_num;
	link->qp_attr.cap.max_inline_data = info.max_inline;
	rcu_assign_pointer(link->wr, wr);
	return 0;
}

int smc_ib_ready_link(struct smc_link *link)
{
	struct smc_link_group *lgr = link->lgr;
	bool routed = lgr->smc_version == SMC_V2 && lgr->uses_gateway;
	struct smc_wr_peer peer = {
		.sgid_index = link->sgid_index,
		.hop_limit = routed ? IPV6_DEFAULT_HOPLIMIT : 1,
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
		rc = smc_ib_modify_qp_rts(link);
	smc_wr_tx_link_put(link);
	return rc;
}

int smc_ib_modify_qp_rts(struct smc_link *link)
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

void smc_wr_stop_link(struct smc_link *link)
{
	smc_wr_rs_link_stop(smc_wr_held(link));
}

/* Frees all that is left of the link, since smc_wr_free_link_mem() cannot sleep. */
void smc_ib_destroy_queue_pair(struct smc_link *link)
{
	struct smc_wr_rs_link *wr = rcu_replace_pointer(link->wr, NULL, true);

	if (!wr)
		return;
	link->roce_pd = NULL;
	synchronize_rcu();
	smc_wr_rs_link_free(wr);
}

/* Steps of the C layer that the functions above have already taken */

int smc_ib_create_protection_domain(struct smc_link *link) { return 0; }
int smc_ib_create_queue_pair(struct smc_link *link) { return 0; }
int smc_wr_create_link(struct smc_link *link) { return 0; }
void smc_wr_remember_qp_attr(struct smc_link *link) {}
int smc_ib_modify_qp_error(struct smc_link *link) { return 0; }
void smc_wr_free_link(struct smc_link *link) {}
void smc_ib_dealloc_protection_domain(struct smc_link *link) {}
void smc_wr_free_link_mem(struct smc_link *link) {}

/* Sending. The callers of all but the last four functions have a hold. */

static struct smc_wr_draft *smc_wr_draft(struct smc_wr_tx_pend_priv *priv)
{
	return container_of((void *)priv, struct smc_wr_draft, receipt.priv);
}

static struct smc_rdma_wr *smc_wr_writes(struct smc_link *link,
					 struct smc_wr_draft *draft)
{
	u32 lkey = link->roce_pd->local_dma_lkey;

	for (int i = 0; i < SMC_WR_RS_MAX_WRITES; i++) {
		draft->writes[i].wr.sg_list = draft->sges[i];
		for (int j = 0; j < SMC_WR_RS_MAX_SGES; j++)
			draft->sges[i][j].lkey = lkey;
	}
	return (struct smc_rdma_wr *)draft->writes;
}

static __always_inline int
smc_wr_take_slot(struct smc_link *link, enum smc_wr_slot_kind kind,
		 smc_wr_tx_handler handler, void **message,
		 struct smc_wr_tx_pend_priv **priv)
{
	struct smc_wr_draft *draft;

	*message = NULL;
	*priv = NULL;
	draft = smc_wr_rs_take_slot(smc_wr_held(link), kind, in_softirq());
	if (IS_ERR(draft))
		return PTR_ERR(draft);
	draft->receipt.handler = handler;
	*message = draft->message;
	*priv = (struct smc_wr_tx_pend_priv *)draft->receipt.priv;
	return 0;
}

int smc_wr_tx_get_free_slot(struct smc_link *link, smc_wr_tx_handler handler,
			    struct smc_wr_buf **wr_buf,
			    struct smc_rdma_wr **wrs,
			    struct smc_wr_tx_pend_priv **priv)
{
	int rc = smc_wr_take_slot(link, SMC_WR_SLOT_SHARED, handler,
				  (void **)wr_buf, priv);

	if (!rc && wrs)
		*wrs = smc_wr_writes(link, smc_wr_draft(*priv));
	return rc;
}

int smc_wr_tx_get_llc_slot(struct smc_link *link, smc_wr_tx_handler handler,
			   struct smc_wr_buf **wr_buf,
			   struct smc_wr_tx_pend_priv **priv)
{
	return smc_wr_take_slot(link, SMC_WR_SLOT_CONTROL, handler,
				(void **)wr_buf, priv);
}

int smc_wr_tx_get_v2_slot(struct smc_link *link, smc_wr_tx_handler handler,
			  struct smc_wr_v2_buf **wr_buf,
			  struct smc_wr_tx_pend_priv **priv)
{
	return smc_wr_take_slot(link, SMC_WR_SLOT_LONG, handler,
				(void **)wr_buf, priv);
}

int smc_wr_tx_put_slot(struct smc_link *link, struct smc_wr_tx_pend_priv *priv)
{
	smc_wr_rs_return_slot(smc_wr_held(link), smc_wr_draft(priv));
	return 1;
}

int smc_wr_tx_v2_send(struct smc_link *link, struct smc_wr_tx_pend_priv *priv,
		      int len)
{
	return smc_wr_rs_send(smc_wr_held(link), smc_wr_draft(priv), len);
}

int smc_wr_tx_send(struct smc_link *link, struct smc_wr_tx_pend_priv *priv)
{
	return smc_wr_tx_v2_send(link, priv, SMC_WR_TX_SIZE);
}

int smc_wr_tx_send_wait(struct smc_link *link, struct smc_wr_tx_pend_priv *priv,
			unsigned long timeout)
{
	return smc_wr_rs_send_wait(smc_wr_held(link), smc_wr_draft(priv),
				   SMC_WR_TX_SIZE, timeout);
}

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

void smc_wr_glue_sent(struct smc_link *link, struct smc_wr_receipt *receipt,
		      enum ib_wc_status status)
{
	if (receipt->handler)
		receipt->handler((struct smc_wr_tx_pend_priv *)receipt->priv,
				 link, status);
}

void smc_wr_glue_received(struct smc_link *link,
			  const struct smc_wr_rx_handler *handler,
			  const u8 *message, u32 len)
{
	link->wr_rx_tstamp = jiffies;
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
