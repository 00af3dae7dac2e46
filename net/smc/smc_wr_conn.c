// SPDX-License-Identifier: GPL-2.0
/*
 * Translates between an SMC-R socket and its connection in wr/.
 *
 * conn->wr is set with the RMB. Once the handshake has succeeded it stays for
 * as long as the socket, so only the handshake may use it in SMC_INIT.
 */

#include <linux/memcontrol.h>
#include <linux/skbuff.h>
#include <linux/uio.h>
#include <net/netns/generic.h>
#include <net/proto_memory.h>
#include <net/tcp.h>

#include "smc.h"
#include "smc_cdc.h"
#include "smc_close.h"
#include "smc_mem.h"
#include "smc_netns.h"
#include "smc_rx.h"
#include "smc_stats.h"
#include "smc_tx.h"
#include "smc_wr.h"

/* Less is quicker to copy than to lend. A program's pages must be pinned too. */
#define SMC_WR_LEAST_SPLICE	SZ_2K
#define SMC_WR_LEAST_ZEROCOPY	SZ_16K
#define SMC_WR_LOAN_PAGES	16

static struct smc_sock *smc_wr_sock(struct smc_connection *conn)
{
	return container_of(conn, struct smc_sock, conn);
}

/* The life of a connection */

int smc_wr_conn_open(struct smc_sock *smc)
{
	const struct smc_net *sn = net_generic(sock_net(&smc->sk), smc_net_id);
	struct smc_connection *conn = &smc->conn;
	struct smc_wr_rs_conn *wr;

	conn->wr_serial = 0;
	conn->wr_wmem_chosen = READ_ONCE(sn->wmem_chosen);
	wr = smc_wr_rs_conn_open(conn->lgr->wr, smc, conn->alert_token_local,
				 conn->rmb_desc->len);
	if (IS_ERR(wr))
		return -ENOMEM;
	guard(spinlock_bh)(&smc->sk.sk_lock.slock);
	conn->wr = wr;
	return 0;
}

static u8 smc_wr_ending(struct smc_connection *conn)
{
	return READ_ONCE(*(u8 *)&conn->local_tx_ctrl.conn_state_flags);
}

/* Resets a connection whose peer has sent no key for its link. */
static struct smc_wr_target smc_wr_target(struct smc_connection *conn)
{
	const struct smc_rtoken *rtoken = smc_conn_rtoken(conn);

	if (rtoken)
		return (struct smc_wr_target){
			.addr = rtoken->dma_addr + conn->tx_off,
			.rkey = rtoken->rkey,
			.is_known = true,
		};
	if (conn->rtoken_idx >= 0) {
		conn->local_tx_ctrl.conn_state_flags.peer_conn_abort = 1;
		smc_cdc_drop_conn(conn);
	}
	return (struct smc_wr_target){};
}

void smc_wr_conn_start(struct smc_connection *conn)
{
	struct smc_wr_rs_link *link = smc_wr_hold(conn->lnk);

	scoped_guard(spinlock_bh, &conn->send_lock)
		smc_wr_rs_conn_start(conn->wr, link, smc_wr_target(conn),
				     conn->local_tx_ctrl.token, conn->peer_rmbe_size);
	if (link)
		smc_wr_tx_link_put(conn->lnk);
}

/* Requires the socket's spinlock, send_lock, and a hold on the new link. */
void smc_wr_conn_move(struct smc_connection *conn)
{
	struct smc_wr_target target;

	if (conn->freed || READ_ONCE(conn->killed))
		return;
	target = smc_wr_target(conn);
	smc_wr_rs_conn_move(conn->wr, smc_wr_held(conn->lnk), target, smc_wr_ending(conn));
}

void smc_wr_conn_tell(struct smc_connection *conn)
{
	smc_wr_rs_conn_tell(conn->wr, smc_wr_ending(conn));
}

void smc_wr_conn_close(struct smc_connection *conn)
{
	if (!conn->wr)
		return;
	smc_wr_rs_conn_close(conn->wr);
	smc_wr_conn_snapshot(conn);
}

void smc_wr_conn_free(struct smc_connection *conn)
{
	if (conn->wr)
		smc_wr_rs_conn_free(conn->wr);
	conn->wr = NULL;
}

/* The send buffer */

/* TCP's limit, unless somebody has chosen another */
u32 smc_wr_conn_sndbuf(struct smc_connection *conn)
{
	const struct sock *sk = &smc_wr_sock(conn)->sk;
	int size = READ_ONCE(sk->sk_sndbuf);

	if (READ_ONCE(sk->sk_userlocks) & SOCK_SNDBUF_LOCK)
		return max(size, SMC_BUF_MIN_SIZE);
	if (conn->wr_wmem_chosen)
		return size / 2;
	return max(size, READ_ONCE(sock_net(sk)->ipv4.sysctl_tcp_wmem[2]));
}

bool smc_wr_conn_writable(struct smc_connection *conn)
{
	struct smc_sock *smc = smc_wr_sock(conn);
	struct socket *clcsock = READ_ONCE(smc->clcsock);

	/* pairs with smc_conn_begin() */
	if (smp_load_acquire(&smc->sk.sk_state) == SMC_INIT || !clcsock)
		return false;
	return smc_wr_rs_conn_is_writable(conn->wr, smc_wr_conn_sndbuf(conn),
					  tcp_notsent_lowat(tcp_sk(clcsock->sk)));
}

bool smc_wr_conn_lends(struct smc_connection *conn, size_t len)
{
	return conn->wr && len >= SMC_WR_LEAST_ZEROCOPY;
}

static u32 smc_wr_wait_usecs(const struct sock *sk)
{
	if (sk_can_busy_loop(sk) || !READ_ONCE(sock_net(sk)->smc.sysctl_autocorking_size))
		return 0;
	return READ_ONCE(smc_wr_gather_usecs);
}

/* Returns into how many runs those bytes of @pages fall, or 0 if they cannot be sent. */
static int smc_wr_find_runs(struct bio_vec *runs, struct page **pages, u32 offset, u32 size)
{
	int count = 0;
	u32 len;

	for (; size; size -= len, offset = 0, pages++) {
		len = min_t(u32, size, PAGE_SIZE - offset);
		if (!sendpage_ok(*pages))
			return 0;
		if (count && *pages == pages[-1] + 1 &&
		    page_to_pfn(*pages) == page_to_pfn(pages[-1]) + 1 &&
		    !is_zone_device_page(*pages))
			runs[count - 1].bv_len += len;
		else
			bvec_set_page(&runs[count++], *pages, len, offset);
	}
	return count;
}

/* Returns -EOPNOTSUPP for data that has to be copied. */
static noinline int smc_wr_lend(struct smc_connection *conn, struct smc_wr_intent *intent,
				struct iov_iter *from, struct ubuf_info *notice)
{
	struct page *array[SMC_WR_LOAN_PAGES], **pages = array;
	struct bio_vec runs[SMC_WR_LOAN_PAGES];
	struct smc_wr_loan loan = {
		.runs = runs,
		.left = iov_iter_count(from),
		.notice = notice,
	};
	int rc = -EOPNOTSUPP;
	size_t offset;
	ssize_t size;

	/* the buffer takes a run whole */
	size = iov_iter_extract_pages(from, &pages, intent->most_buffered / 4,
				      SMC_WR_LOAN_PAGES, 0, &offset);
	if (size <= 0)
		return rc;

	loan.count = smc_wr_find_runs(runs, pages, offset, size);
	if (loan.count && size >= SMC_WR_LEAST_SPLICE) {
		if (notice)
			net_zcopy_get(notice);
		rc = smc_wr_rs_conn_lend(conn->wr, intent, &loan);
	}
	iov_iter_revert(from, size - max(rc, 0));
	if (iov_iter_extract_will_pin(from))
		unpin_user_pages(pages, PFN_UP(offset + size));
	return rc;
}

static inline struct smc_wr_intent smc_wr_intent_of(struct smc_sock *smc)
{
	return (struct smc_wr_intent) {
		.most_buffered = smc_wr_conn_sndbuf(&smc->conn),
		.most_unsent = tcp_notsent_lowat(tcp_sk(smc->clcsock->sk)),
		.task = current->pid,
		.wait_usecs = smc_wr_wait_usecs(&smc->sk),
	};
}

/* Returns whether corked data is now on its way. Requires the socket's lock. */
bool smc_wr_conn_uncork(struct smc_sock *smc)
{
	struct smc_wr_intent intent;

	if (!smc_wr_carries(&smc->conn) || smc->sk.sk_state != SMC_ACTIVE || smc->sk.sk_err)
		return false;
	intent = smc_wr_intent_of(smc);
	return smc_wr_rs_conn_uncork(smc->conn.wr, &intent);
}

/* Takes some of @msg, and returns how much: 0 if the send buffer is full. */
int smc_wr_conn_write(struct smc_sock *smc, struct msghdr *msg, bool is_corked)
{
	struct smc_wr_intent intent = smc_wr_intent_of(smc);
	struct smc_connection *conn = &smc->conn;
	int rc = -EOPNOTSUPP;

	intent.is_corked = is_corked;
	intent.is_urgent = msg->msg_flags & MSG_OOB;
	WRITE_ONCE(conn->wr_is_busy, true);
	if (msg->msg_flags & MSG_SPLICE_PAGES && msg_data_left(msg) >= SMC_WR_LEAST_SPLICE)
		rc = smc_wr_lend(conn, &intent, &msg->msg_iter, NULL);
	else if (msg->msg_flags & MSG_ZEROCOPY && msg->msg_ubuf &&
		 smc_wr_conn_lends(conn, msg_data_left(msg)))
		rc = smc_wr_lend(conn, &intent, &msg->msg_iter, msg->msg_ubuf);
	if (rc == -EOPNOTSUPP)
		rc = smc_wr_rs_conn_copy(conn->wr, &intent, &msg->msg_iter);

	if (unlikely(!rc)) {
		SMC_STAT_RMB_TX_PEER_FULL(smc, false);
		/* so that SO_SNDBUF shows what it has grown to */
		if (intent.most_buffered > smc->sk.sk_sndbuf &&
		    !(smc->sk.sk_userlocks & SOCK_SNDBUF_LOCK))
			WRITE_ONCE(smc->sk.sk_sndbuf, intent.most_buffered);
	}
	return rc;
}

static void smc_wr_set_cursor(union smc_host_cursor *cursor, u64 position, u32 size)
{
	cursor->wrap = div_u64_rem(position, size ?: 1, &cursor->count);
}

/* Fills in the fields of @conn that only the C layer keeps up to date. */
void smc_wr_conn_snapshot(struct smc_connection *conn)
{
	u32 size = smc_wr_conn_sndbuf(conn);
	struct smc_wr_conn_state state;

	if (!conn->wr)
		return;
	smc_wr_rs_conn_state(conn->wr, &state);
	smc_wr_set_cursor(&conn->tx_curs_prep, state.written, size);
	smc_wr_set_cursor(&conn->tx_curs_sent, state.announced, size);
	smc_wr_set_cursor(&conn->tx_curs_fin, state.done, size);
	smc_wr_set_cursor(&conn->local_tx_ctrl.prod, state.announced, conn->peer_rmbe_size);
	smc_wr_set_cursor(&conn->local_rx_ctrl.cons, state.read, conn->peer_rmbe_size);
	WRITE_ONCE(conn->bytes_sent, state.done);
	WRITE_ONCE(conn->tx_cdc_seq, state.last_sent);
	WRITE_ONCE(conn->local_rx_ctrl.seqno, state.last_received);
	WRITE_ONCE(conn->wr_sndbuf, size);
}
EXPORT_SYMBOL_GPL(smc_wr_conn_snapshot);

/* Unlike smc_wr_conn_outstanding(), this gives no lent page back. */
u32 smc_wr_conn_unacked(struct smc_connection *conn)
{
	struct smc_wr_conn_state state;

	smc_wr_rs_conn_state(conn->wr, &state);
	return state.written - state.done;
}

/* Calls from the layer */

void smc_wr_glue_sock_hold(struct smc_sock *smc)
{
	sock_hold(&smc->sk);
}

void smc_wr_glue_sock_put(struct smc_sock *smc)
{
	sock_put(&smc->sk);
}

/* Requires the socket's spinlock. */
static bool smc_wr_conn_is(struct smc_connection *conn, u32 token)
{
	return !conn->freed && !conn->out_of_sync && conn->wr &&
	       READ_ONCE(conn->alert_token_local) == token;
}

void smc_wr_glue_arrived(struct smc_sock *smc, const struct smc_wr_news *news)
{
	union smc_host_cursor prod = { .wrap = news->wrap, .count = news->count };
	struct smc_host_cdc_msg *rx = &smc->conn.local_rx_ctrl;
	struct smc_connection *conn = &smc->conn;
	int diff_prod;

	guard(spinlock)(&smc->sk.sk_lock.slock);
	if (!smc_wr_conn_is(conn, news->token) || !conn->rmb_desc ||
	    (s32)(news->serial - conn->wr_serial) <= 0)
		return;
	conn->wr_serial = news->serial;
	smc_rx_mark_napi_id(&smc->sk, news->napi_id);

	diff_prod = smc_curs_diff(conn->rmb_desc->len, &rx->prod, &prod);
	smc_curs_copy(&rx->prod, &prod, conn);
	rx->common.type = SMC_CDC_MSG_TYPE;
	*(u8 *)&rx->prod_flags = news->prod_flags;
	*(u8 *)&rx->conn_state_flags = news->state_flags;
	smc_cdc_msg_deliver(smc, diff_prod, 0);
}

void smc_wr_glue_progressed(struct smc_sock *smc)
{
	struct smc_connection *conn = &smc->conn;

	guard(spinlock_bh)(&smc->sk.sk_lock.slock);
	if (wq_has_sleeper(&conn->cdc_pend_tx_wq))
		wake_up(&conn->cdc_pend_tx_wq);
	if (conn->freed || !conn->wr)
		return;
	if (READ_ONCE(conn->close_deferred))
		smc_close_tx_progress(smc);
	smc_tx_sndbuf_nonfull(smc);
}

void smc_wr_glue_reset(struct smc_sock *smc, u32 token)
{
	guard(spinlock_bh)(&smc->sk.sk_lock.slock);
	if (smc_wr_conn_is(&smc->conn, token))
		smc_cdc_drop_conn(&smc->conn);
}

/* Send buffers cannot be reclaimed, so in the last sixteenth of a cgroup's limit
 * they would get its programs killed. Page cache gives way.
 */
static bool smc_wr_cgroup_can_spare(const struct sock *sk, u32 pages)
{
#ifdef CONFIG_MEMCG
	struct mem_cgroup *memcg;

	for (memcg = mem_cgroup_from_sk(sk); memcg; memcg = parent_mem_cgroup(memcg)) {
		long limit = READ_ONCE(memcg->memory.max);
		long excess = page_counter_read(&memcg->memory) + pages - (limit - limit / 16);

		if (excess > 0 && excess > memcg_page_state(memcg, NR_INACTIVE_FILE) +
					   memcg_page_state(memcg, NR_ACTIVE_FILE))
			return false;
	}
#endif
	return true;
}

/* Send buffers count as TCP's would, and stop growing where its memory pressure starts. */
bool smc_wr_glue_charge(struct smc_sock *smc, u32 pages, bool force)
{
	if (!force &&
	    proto_memory_allocated(&tcp_prot) + pages > READ_ONCE(tcp_prot.sysctl_mem[1]))
		return false;
	if (!force && !smc_wr_cgroup_can_spare(&smc->sk, pages))
		return false;
	if (!smc_mem_cgroup_charge(&smc->sk, pages, force))
		return false;
	atomic_long_add(pages, tcp_prot.memory_allocated);
	return true;
}

void smc_wr_glue_uncharge(struct smc_sock *smc, u32 pages)
{
	atomic_long_sub(pages, tcp_prot.memory_allocated);
	smc_mem_cgroup_uncharge(&smc->sk, pages);
}

void smc_wr_glue_notify(struct ubuf_info *notice)
{
	net_zcopy_put(notice);
}
