/* SPDX-License-Identifier: GPL-2.0 */
/* What smc_wr.h has in place of the C layer's inline helpers */

#ifndef SMC_WR_GLUE_H
#define SMC_WR_GLUE_H

/* The layer is offered every device, so that it can say why one will not do. */
#define SMC_WR_ADMITS_DEVS true

extern unsigned int smc_wr_shared_recv_buffers;
extern unsigned int smc_wr_traffic_class;
extern unsigned int smc_wr_service_level;

int smc_wr_init(void);
void smc_wr_exit(void);
int smc_wr_nl_init(void);
void smc_wr_nl_exit(void);
bool smc_wr_admit_dev(struct ib_device *ibdev);

/* What a namespace remembers of its peers; see smc_wr_peer.c */
int smc_wr_net_init(struct net *net);
void smc_wr_net_exit(struct net *net);
struct smc_wr_rs_peers *smc_wr_peers(const struct net *net);
int smc_wr_peer_dials(struct smc_sock *smc, const struct sockaddr_unsized *uaddr,
		      int len);
bool smc_wr_peer_withholds(const struct sock *clcsk);
int smc_wr_peer_declines(struct smc_sock *smc);
void smc_wr_peer_connected(struct smc_sock *smc);
int smc_wr_peer_fell_back(struct smc_sock *smc, int reason);
void smc_wr_peer_closed(struct smc_sock *smc);
int smc_wr_rmb_size(struct smc_sock *smc);
void smc_wr_rmb_release(struct smc_sock *smc);

/* Whether a connection's peer is still there; see smc_wr_watch.c */
void smc_wr_watch_start(struct smc_sock *smc);
void smc_wr_watch_options(struct smc_sock *smc);
void smc_wr_watch_look(struct smc_sock *smc, bool sending);
bool smc_wr_watch_is_overdue(struct smc_sock *smc);
void smc_wr_watch_stop(struct smc_sock *smc);

static inline void smc_wr_watch_send(struct smc_sock *smc)
{
	if (unlikely(smc->watch.look_on_send))
		smc_wr_watch_look(smc, true);
}

int smc_wr_tx_get_llc_slot(struct smc_link *link, smc_wr_tx_handler handler,
			   struct smc_wr_buf **wr_buf,
			   struct smc_wr_tx_pend_priv **priv);
void smc_wr_wakeup_tx_wait(struct smc_link *link);
void smc_wr_tx_hurry_link(struct smc_link *link);

/* On return, every message of the link has had its handler called. */
void smc_wr_settle_link(struct smc_link *link, bool failed);

/* The next LLC message must not pass what waits to write to @rkey. */
void smc_wr_tx_flush_rkey(struct smc_link *link, u32 rkey);

/* Checks and counts in one step, so it fails once the link is stopping. */
static inline bool smc_wr_link_hold(struct smc_link *link)
{
	guard(rcu)();
	/* pairs with rcu_assign_pointer() in smc_wr_create_link() */
	return smp_load_acquire(&link->wr) &&
	       percpu_ref_tryget_live_rcu(&link->wr_tx_refs);
}

static inline bool smc_wr_tx_link_hold(struct smc_link *link)
{
	return smc_link_sendable(link) && smc_wr_link_hold(link);
}

static inline void smc_wr_tx_link_put(struct smc_link *link)
{
	percpu_ref_put(&link->wr_tx_refs);
}

/* Segments make the request part of its slot's chain. */
static inline int smc_wr_tx_rdma_write(struct smc_link *link,
				       struct ib_rdma_wr *wr, int num_sges)
{
	wr->wr.num_sge = num_sges;
	return 0;
}

/* For whoever is about to wait for the connection's send completions. The layer
 * takes no interrupt for one that an answer is likely to bring along.
 */
static inline void smc_wr_tx_hurry(struct smc_connection *conn)
{
	struct smc_link *link = READ_ONCE(conn->lnk);
	u16 seq = READ_ONCE(conn->tx_cdc_seq);

	if (conn->tx_cdc_seq_hurried == seq || !link ||
	    !atomic_read(&conn->cdc_pend_tx_wr))
		return;
	conn->tx_cdc_seq_hurried = seq;
	smc_wr_tx_hurry_link(link);
}

#endif /* SMC_WR_GLUE_H */
