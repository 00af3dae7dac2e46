// SPDX-License-Identifier: GPL-2.0
/*
 * Shows a connection to wr/watch.rs, and sends the probes that it asks for.
 * Their answers come to the TCP socket, and smc_alive.c passes a reset on.
 *
 * All is called under the socket's lock, but for smc_wr_glue_doubt_peer().
 */

#include <net/tcp.h>

#include "smc.h"
#include "smc_alive.h"
#include "smc_cdc.h"
#include "smc_close.h"
#include "smc_hs.h"
#include "smc_llc.h"
#include "smc_tx.h"
#include "smc_wr.h"

/* Most short connections have closed by then, and a sound link has delivered. */
#define SMC_WR_WATCH_SOON	(HZ / 5)

static void smc_wr_watch_schedule(struct smc_sock *smc, unsigned long delay)
{
	sock_hold(&smc->sk); /* sock_put in smc_wr_watch_work() */
	if (mod_delayed_work(smc_close_wq, &smc->watch.work, delay))
		sock_put(&smc->sk);
}

static void smc_wr_watch_hurry(struct smc_sock *smc)
{
	/* a second call must not put the look off */
	if (READ_ONCE(smc->watch.hurried))
		return;
	WRITE_ONCE(smc->watch.hurried, true);
	smc_wr_watch_schedule(smc, SMC_WR_WATCH_SOON);
}

static bool smc_wr_watch_applies(struct smc_sock *smc)
{
	return smc->watch.running && smc_is_connected(smc) &&
	       !smc_cdc_rxed_any_close(&smc->conn);
}

/* Without a port, or once both ends have shut it down, TCP can get no answer. */
static bool smc_wr_watch_uses_link(struct smc_sock *smc)
{
	return READ_ONCE(smc->clcsock->sk->sk_state) == TCP_CLOSE ||
	       smc_alive_tcp_port_is_down(smc);
}

static u32 smc_wr_watch_silence(struct smc_sock *smc)
{
	u32 silence = keepalive_time_elapsed(tcp_sk(smc->clcsock->sk));
	struct smc_connection *conn = &smc->conn;
	unsigned long heard;

	if (conn->killed || !smc_wr_watch_uses_link(smc))
		return silence;
	if (conn->is_smcd)
		return 0;
	heard = READ_ONCE(READ_ONCE(conn->lnk)->wr_rx_tstamp);
	return min_t(unsigned long, silence, jiffies - heard);
}

static u64 smc_wr_watch_acked(struct smc_sock *smc)
{
	smc_wr_conn_snapshot(&smc->conn);
	return READ_ONCE(smc->conn.bytes_sent);
}

static u64 smc_wr_watch_time(u32 jiffies_ago)
{
	return jiffies64_to_msecs(get_jiffies_64() - jiffies_ago);
}

static struct smc_wr_watch_plan
smc_wr_watch_plan(struct smc_sock *smc, struct smc_wr_watch_state *state, bool sending)
{
	const struct tcp_sock *tp = tcp_sk(smc->clcsock->sk);
	u32 received = READ_ONCE(smc->last_received);
	struct smc_wr_watch_sample sample = {
		.heard = smc_wr_watch_time(smc_wr_watch_silence(smc)),
		.active = smc_wr_watch_time(min(tcp_jiffies32 - received,
						tcp_jiffies32 - smc->last_sent)),
		.acked = smc_wr_watch_acked(smc),
		.has_unacked = sending || smc_tx_unacked(&smc->conn),
		.user_timeout = READ_ONCE(tp->inet_conn.icsk_user_timeout),
	};
	struct smc_wr_watch_plan plan;

	if (sock_flag(&smc->sk, SOCK_KEEPOPEN)) {
		sample.keep_idle = jiffies_to_msecs(max(keepalive_time_when(tp), HZ));
		sample.keep_interval = jiffies_to_msecs(max(keepalive_intvl_when(tp), HZ));
		sample.keep_count = keepalive_probes(tp);
	}
	sample.now = smc_wr_watch_time(0);
	smc_wr_rs_watch_look(state, &sample, &plan);
	return plan;
}

static void smc_wr_watch_probe(struct smc_sock *smc)
{
	struct sock *clcsk = smc->clcsock->sk;
	u8 user_data[16] = { 0 };

	lock_sock(clcsk);
	tcp_mstamp_refresh_inline(tcp_sk(clcsk));
	tcp_write_wakeup(clcsk, LINUX_MIB_TCPKEEPALIVE);
	release_sock(clcsk);
	if (smc->conn.is_smcd || !smc_wr_watch_uses_link(smc))
		return;
	/* so that it does not wait for a slot */
	local_bh_disable();
	smc_llc_send_test_link(READ_ONCE(smc->conn.lnk), user_data);
	local_bh_enable();
}

void smc_wr_watch_look(struct smc_sock *smc, bool sending)
{
	struct smc_wr_watch *watch = &smc->watch;
	struct smc_wr_watch_plan plan;

	watch->look_on_send = false;
	if (!smc_wr_watch_applies(smc) || smc->conn.killed)
		return;
	plan = smc_wr_watch_plan(smc, &watch->state, sending);
	if (plan.timed_out) {
		NET_INC_STATS(sock_net(&smc->sk), LINUX_MIB_TCPABORTONTIMEOUT);
		smc_close_fail(smc, ETIMEDOUT);
		return;
	}
	if (plan.probe)
		smc_wr_watch_probe(smc);
	watch->look_on_send = plan.look_on_send;
	if (!plan.pause_ms)
		return;
	smc_wr_watch_schedule(smc, msecs_to_jiffies(plan.pause_ms));
	smp_mb(); /* or this could undo smc_wr_watch_hurry() */
	if (READ_ONCE(watch->hurried))
		smc_wr_watch_schedule(smc, SMC_WR_WATCH_SOON);
}

/* Whether a link that has just ended did so with the peer already silent */
bool smc_wr_watch_is_overdue(struct smc_sock *smc)
{
	struct smc_wr_watch_state state = smc->watch.state;

	return smc_wr_watch_applies(smc) && smc_wr_watch_plan(smc, &state, false).overdue;
}

static void smc_wr_watch_work(struct work_struct *work)
{
	struct smc_sock *smc = container_of(to_delayed_work(work),
					    struct smc_sock, watch.work);
	struct smc_wr_watch *watch = &smc->watch;

	lock_sock(&smc->sk);
	WRITE_ONCE(watch->hurried, false);
	if (smc_wr_watch_applies(smc) && READ_ONCE(watch->in_doubt) &&
	    READ_ONCE(watch->acked_at_doubt) == (u32)smc_wr_watch_acked(smc) &&
	    smc_tx_unacked(&smc->conn))
		smc_hs_probe(smc);
	WRITE_ONCE(watch->in_doubt, false);
	smc_wr_watch_look(smc, false);
	release_sock(&smc->sk);
	sock_put(&smc->sk); /* sock_hold in smc_wr_watch_schedule() */
}

/* If @link is silent, each connection whose data stays stuck on it asks by TCP. */
void smc_wr_glue_doubt_peer(struct smc_link *link)
{
	struct smc_link_group *lgr = link->lgr;
	struct rb_node *node;
	struct smc_sock *smc;

	if (jiffies - READ_ONCE(link->wr_rx_tstamp) < SMC_WR_WATCH_SOON)
		return;
	read_lock_bh(&lgr->conns_lock);
	for (node = rb_first(&lgr->conns_all); node; node = rb_next(node)) {
		smc = rb_entry(node, struct smc_sock, conn.alert_node);
		/* pairs with smc_wr_watch_start() */
		if (!smp_load_acquire(&smc->watch.running) || READ_ONCE(smc->conn.lnk) != link)
			continue;
		WRITE_ONCE(smc->watch.acked_at_doubt, smc_wr_watch_acked(smc));
		WRITE_ONCE(smc->watch.in_doubt, true);
		smc_wr_watch_hurry(smc);
	}
	read_unlock_bh(&lgr->conns_lock);
}

void smc_wr_watch_options(struct smc_sock *smc)
{
	bool keeps_alive = sock_flag(&smc->sk, SOCK_KEEPOPEN);
	struct sock *clcsk;

	if (!smc_wr_watch_applies(smc))
		return;
	clcsk = smc->clcsock->sk;
	smc->watch.look_on_send = READ_ONCE(inet_csk(clcsk)->icsk_user_timeout);
	if (keeps_alive) {
		/* TCP's own would know nothing of the data */
		lock_sock(clcsk);
		sock_reset_flag(clcsk, SOCK_KEEPOPEN);
		sk_stop_timer(clcsk, &inet_csk(clcsk)->icsk_keepalive_timer);
		release_sock(clcsk);
	}
	if (keeps_alive || smc->watch.look_on_send)
		smc_wr_watch_hurry(smc);
}

void smc_wr_watch_start(struct smc_sock *smc)
{
	INIT_DELAYED_WORK(&smc->watch.work, smc_wr_watch_work);
	smp_store_release(&smc->watch.running, true); /* for smc_wr_glue_doubt_peer() */
	smc_wr_watch_options(smc);
}

void smc_wr_watch_stop(struct smc_sock *smc)
{
	if (!smc->watch.running)
		return;
	WRITE_ONCE(smc->watch.running, false);
	if (cancel_delayed_work(&smc->watch.work))
		sock_put(&smc->sk); /* sock_hold in smc_wr_watch_schedule() */
}
