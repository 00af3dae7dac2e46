// SPDX-License-Identifier: GPL-2.0
/* Asks smc_diag what carries each SMC socket. */

#include <arpa/inet.h>
#include <err.h>
#include <linux/smc_diag.h>
#include <linux/sock_diag.h>
#include <stdlib.h>
#include <string.h>

#include "diag.h"
#include "netlink.h"

struct visitor {
	diag_socket_fn *visit;
	void *arg;
};

static void read_socket(const struct nlmsghdr *reply, void *arg)
{
	struct nl_attrs attrs = nl_attrs_after(reply, sizeof(struct smc_diag_msg));
	struct nl_attrs fallback = nl_find(attrs, SMC_DIAG_FALLBACK);
	struct nl_attrs group = nl_find(attrs, SMC_DIAG_LGRINFO);
	struct nl_attrs conn = nl_find(attrs, SMC_DIAG_CONNINFO);
	struct diag_socket sock = { .device = "" };
	const struct visitor *visitor = arg;
	struct smc_diag_msg msg;

	memcpy(&msg, NLMSG_DATA(reply), sizeof(msg));
	sock.inode = msg.diag_inode;
	sock.local_port = ntohs(msg.id.idiag_sport);
	sock.peer_port = ntohs(msg.id.idiag_dport);
	sock.state = msg.diag_state;

	if (fallback.len >= sizeof(struct smc_diag_fallback)) {
		const struct smc_diag_fallback *why = (const void *)fallback.data;

		sock.reason = why->reason;
		sock.peer_reason = why->peer_diagnosis;
	}

	if (conn.len >= sizeof(struct smc_diag_conninfo)) {
		const struct smc_diag_conninfo *info = (const void *)conn.data;

		sock.rmb_size = info->rmbe_size;
		sock.peer_rmb_size = info->peer_rmbe_size;
	}

	if (msg.diag_mode == SMC_DIAG_MODE_FALLBACK_TCP) {
		sock.transport = TRANSPORT_TCP;
	} else if (msg.diag_mode == SMC_DIAG_MODE_SMCD) {
		sock.transport = TRANSPORT_SMCD;
	} else if (group.len >= sizeof(struct smc_diag_lgrinfo)) {
		/* An unconnected socket has mode SMC-R too: only a link is proof. */
		const struct smc_diag_lgrinfo *info = (const void *)group.data;

		sock.transport = TRANSPORT_SMCR;
		sock.device = (const char *)info->lnk[0].ibname;
		sock.link_id = info->lnk[0].link_id;
	}
	visitor->visit(&sock, visitor->arg);
}

void diag_for_each(diag_socket_fn *visit, void *arg)
{
	struct smc_diag_req query = {
		.diag_family = AF_SMC,
		.diag_ext = 1 << (SMC_DIAG_LGRINFO - 1) | 1 << (SMC_DIAG_CONNINFO - 1),
	};
	struct visitor visitor = { visit, arg };
	struct nl_request req;
	int status;

	nl_start(&req, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, &query, sizeof(query));
	status = nl_talk(NETLINK_SOCK_DIAG, &req, read_socket, &visitor);
	if (status)
		errx(1, "cannot list SMC sockets (is smc_diag loaded?): %s", strerror(-status));
}

const char *transport_name(enum transport transport)
{
	static const char * const names[] = {
		[TRANSPORT_NONE] = "none",
		[TRANSPORT_SMCR] = "SMC-R",
		[TRANSPORT_SMCD] = "SMC-D",
		[TRANSPORT_TCP] = "TCP",
	};

	return names[transport];
}

enum transport wired_transport(void)
{
	return strncmp(getenv("SMC_DEVICE") ?: "", "dibs-", 5) ? TRANSPORT_SMCR : TRANSPORT_SMCD;
}
