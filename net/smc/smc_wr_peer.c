// SPDX-License-Identifier: GPL-2.0
/*
 * Tells wr/peer how each connection begins and ends, and asks it which of
 * them are better off on TCP.
 *
 * A socket's contact is its handshake's while that runs, and otherwise under
 * the socket's lock. It has no port until it is in use.
 */

#include <net/ipv6.h>
#include <net/netns/generic.h>
#include <net/tcp.h>

#include "smc.h"
#include "smc_clc.h"
#include "smc_netns.h"
#include "smc_wr.h"
#include "smc_wr_rs.h"

struct smc_wr_rs_peers *smc_wr_peers(const struct net *net)
{
	const struct smc_net *sn = net_generic(net, smc_net_id);

	return sn->peers;
}

int smc_wr_net_init(struct net *net)
{
	struct smc_net *sn = net_generic(net, smc_net_id);

	sn->peers = smc_wr_rs_peers_new();
	return PTR_ERR_OR_ZERO(sn->peers);
}

void smc_wr_net_exit(struct net *net)
{
	smc_wr_rs_peers_free(smc_wr_peers(net));
}

static struct smc_wr_rs_peers *smc_wr_peers_of(const struct smc_sock *smc)
{
	return smc_wr_peers(sock_net(&smc->sk));
}

static void smc_wr_peer_name(struct smc_sock *smc, const struct in6_addr *addr,
			     __be16 port)
{
	smc->contact = (struct smc_wr_contact){
		.port = ntohs(port),
		.is_server = smc->listen_smc,
	};
	memcpy(smc->contact.addr, addr, sizeof(*addr));
}

/* Returns whether the socket has a contact, which an accepted one gets here. */
static bool smc_wr_peer_known(struct smc_sock *smc)
{
	const struct sock *clcsk = smc->clcsock->sk;
	struct in6_addr addr;

	if (smc->contact.port || !smc->listen_smc)
		return smc->contact.port;

	ipv6_addr_set_v4mapped(clcsk->sk_daddr, &addr);
#if IS_ENABLED(CONFIG_IPV6)
	if (clcsk->sk_family == AF_INET6)
		addr = clcsk->sk_v6_daddr;
#endif
	smc_wr_peer_name(smc, &addr, inet_sk(clcsk)->inet_sport);
	return true;
}

/* The reason to offer no SMC to @uaddr, which TCP has yet to check, or 0 */
int smc_wr_peer_dials(struct smc_sock *smc, const struct sockaddr_unsized *uaddr,
		      int len)
{
	const struct sockaddr_in6 *sin6 = (const void *)uaddr;
	const struct sockaddr_in *sin = (const void *)uaddr;
	struct in6_addr addr;

	/* an earlier connect() may have failed */
	smc_wr_peer_closed(smc);

	if (uaddr->sa_family == AF_INET && len >= sizeof(*sin)) {
		ipv6_addr_set_v4mapped(sin->sin_addr.s_addr, &addr);
		smc_wr_peer_name(smc, &addr, sin->sin_port);
	} else if (uaddr->sa_family == AF_INET6 && len >= SIN6_LEN_RFC2133) {
		smc_wr_peer_name(smc, &sin6->sin6_addr, sin6->sin6_port);
	}
	if (!smc->contact.port)
		return 0;
	smc_wr_rs_peer_begin(smc_wr_peers_of(smc), &smc->contact);
	return smc->contact.tcp_reason;
}

/* Whether the TCP listener @clcsk is to ignore the offer in a SYN */
bool smc_wr_peer_withholds(const struct sock *clcsk)
{
	return smc_wr_rs_peer_withholds(smc_wr_peers(sock_net(clcsk)),
					READ_ONCE(clcsk->sk_num));
}

/* The reason to decline a proposal without trying, or 0. A handshake that has
 * waited for its turn asks again, since the one before it may have failed.
 */
int smc_wr_peer_declines(struct smc_sock *smc)
{
	if (smc_wr_peer_known(smc) && !smc->contact.probes)
		smc_wr_rs_peer_begin(smc_wr_peers_of(smc), &smc->contact);
	return smc->contact.tcp_reason;
}

void smc_wr_peer_connected(struct smc_sock *smc)
{
	if (smc_wr_peer_known(smc))
		smc_wr_rs_peer_connected(smc_wr_peers_of(smc), &smc->contact,
					 smc->conn.is_smcd);
}

/* Returns the reason to report, which may say why there was no offer. */
int smc_wr_peer_fell_back(struct smc_sock *smc, int reason)
{
	/* that one comes before a connect(), perhaps after another has failed */
	if (reason == SMC_CLC_DECL_OPTUNSUPP || !smc_wr_peer_known(smc))
		return reason;
	return smc_wr_rs_peer_fell_back(smc_wr_peers_of(smc), &smc->contact,
					reason, smc->peer_diagnosis);
}

/* An estimate will do, so this takes no lock. */
static void smc_wr_peer_usage(struct smc_sock *smc, u64 *messages, u64 *bytes)
{
	struct smc_connection *conn = &smc->conn;
	const struct tcp_sock *tp;
	u64 full;

	if (!smc->use_fallback) {
		if (smc->sk.sk_state != SMC_INIT)
			smc_wr_conn_snapshot(conn);
		*messages = READ_ONCE(conn->tx_cdc_seq) +
			    READ_ONCE(conn->local_rx_ctrl.seqno);
		*bytes = READ_ONCE(conn->bytes_sent) + READ_ONCE(conn->bytes_received);
	} else if (smc->clcsock) {
		tp = tcp_sk(smc->clcsock->sk);
		*messages = (u64)READ_ONCE(tp->data_segs_in) + READ_ONCE(tp->data_segs_out);
		*bytes = READ_ONCE(tp->bytes_received) + READ_ONCE(tp->bytes_sent) +
			 (READ_ONCE(tp->write_seq) - READ_ONCE(tp->snd_nxt));
		/* TCP cuts up what would be one message of SMC's */
		full = div_u64(*bytes, READ_ONCE(tp->mss_cache) ?: 1);
		*messages -= min(*messages, full);
	}
}

void smc_wr_peer_closed(struct smc_sock *smc)
{
	struct smc_wr_contact *contact = &smc->contact;
	u64 messages = 0, bytes = 0;

	if (contact->probes || contact->counted || contact->counted_for_port) {
		smc_wr_peer_usage(smc, &messages, &bytes);
		smc_wr_rs_peer_closed(smc_wr_peers_of(smc), contact, messages, bytes);
	}
	contact->port = 0;
}
