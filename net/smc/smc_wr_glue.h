/* SPDX-License-Identifier: GPL-2.0 */
/* What smc_wr.h has in place of the C layer's inline helpers */

#ifndef SMC_WR_GLUE_H
#define SMC_WR_GLUE_H

/* The layer is offered every device, so that it can say why one will not do. */
#define SMC_WR_ADMITS_DEVS true

extern unsigned int smc_wr_gather_usecs;
extern unsigned int smc_wr_shared_recv_buffers;
extern unsigned int smc_wr_traffic_class;
extern unsigned int smc_wr_service_level;

int smc_wr_init(void);
void smc_wr_exit(void);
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

/* On return, every message of the link has had its handler called. */
void smc_wr_settle_link(struct smc_link *link, bool failed);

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

/* For callers that have a hold, and for the one that clears the link */
static inline struct smc_wr_rs_link *smc_wr_held(struct smc_link *link)
{
	return rcu_dereference_protected(link->wr, true);
}

static inline struct smc_wr_rs_link *smc_wr_hold(struct smc_link *link)
{
	return smc_wr_link_hold(link) ? smc_wr_held(link) : NULL;
}

/* The layer has each SMC-R connection's cursors, messages and send buffer; see
 * smc_wr_conn.c. So nothing calls the C layer's two functions for data.
 */
#define SMC_WR_CARRIES_CONNS true

static inline int smc_wr_tx_get_free_slot(struct smc_link *link, smc_wr_tx_handler handler,
					  struct smc_wr_buf **wr_buf, struct smc_rdma_wr **wrs,
					  struct smc_wr_tx_pend_priv **priv)
{
	return -EOPNOTSUPP;
}

static inline int smc_wr_tx_rdma_write(struct smc_link *link, struct ib_rdma_wr *wr, int num_sges)
{
	return -EOPNOTSUPP;
}

int smc_wr_conn_open(struct smc_sock *smc);
void smc_wr_conn_start(struct smc_connection *conn);
void smc_wr_conn_move(struct smc_connection *conn);
void smc_wr_conn_tell(struct smc_connection *conn);
void smc_wr_conn_close(struct smc_connection *conn);
void smc_wr_conn_free(struct smc_connection *conn);
void smc_wr_conn_snapshot(struct smc_connection *conn);
u32 smc_wr_conn_unacked(struct smc_connection *conn);
u32 smc_wr_conn_sndbuf(struct smc_connection *conn);
bool smc_wr_conn_writable(struct smc_connection *conn);
bool smc_wr_conn_lends(struct smc_connection *conn, size_t len);
bool smc_wr_conn_uncork(struct smc_sock *smc);
int smc_wr_conn_write(struct smc_sock *smc, struct msghdr *msg, bool is_corked);

#define smc_wr_carries(conn)		likely(READ_ONCE((conn)->wr))
#define smc_wr_conn_push(conn)		smc_wr_rs_conn_push((conn)->wr)
#define smc_wr_conn_unsent(conn)	smc_wr_rs_conn_unsent((conn)->wr)
#define smc_wr_conn_outstanding(conn)	smc_wr_rs_conn_outstanding((conn)->wr)
#define smc_wr_conn_finish(conn)	smc_wr_rs_conn_finish((conn)->wr)
#define smc_wr_conn_is_quiet(conn)	smc_wr_rs_conn_is_quiet((conn)->wr)

/* Requires send_lock. */
static inline void smc_wr_conn_revoke(struct smc_connection *conn)
{
	if (conn->wr)
		smc_wr_rs_conn_revoke(conn->wr);
}

static inline void smc_wr_conn_consume(struct smc_connection *conn, bool needs_more)
{
	const union smc_host_cursor *cons = &conn->local_tx_ctrl.cons;

	WRITE_ONCE(conn->wr_is_busy, true);
	smc_wr_rs_conn_consume(conn->wr, cons->wrap, cons->count, needs_more, current->pid);
}

/* The caller has found nothing to read. Only the first time is that news. */
static inline void smc_wr_conn_pause(struct smc_connection *conn)
{
	if (!READ_ONCE(conn->wr_is_busy))
		return;
	WRITE_ONCE(conn->wr_is_busy, false);
	smc_wr_rs_conn_pause(conn->wr, current->pid);
}

#endif /* SMC_WR_GLUE_H */
