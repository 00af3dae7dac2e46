// SPDX-License-Identifier: GPL-2.0
/* Asks smc_diag what carries each SMC socket. */

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <linux/smc_diag.h>
#include <linux/sock_diag.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "diag.h"
#include "netlink.h"

/* A dump can skip sockets while others close. */
#define MAX_DUMPS	60
#define HASTY_DUMPS	10
#define RETRY_US	20000

struct visitor {
	diag_socket_fn *visit;
	void *arg;
};

static int read_socket(const struct nlmsghdr *reply, void *arg)
{
	const struct smc_diag_fallback *why = NULL;
	const struct smc_diag_lgrinfo *group = NULL;
	const struct smc_diag_conninfo *conn = NULL;
	struct diag_socket sock = {};
	const struct visitor *visitor = arg;
	const struct nlattr *attr;
	struct smc_diag_msg msg;

	memcpy(&msg, mnl_nlmsg_get_payload(reply), sizeof(msg));
	sock.inode = msg.diag_inode;
	sock.local_port = ntohs(msg.id.idiag_sport);
	sock.peer_port = ntohs(msg.id.idiag_dport);
	sock.state = msg.diag_state;

	mnl_attr_for_each(attr, reply, sizeof(msg)) {
		if (mnl_attr_get_type(attr) == SMC_DIAG_FALLBACK)
			why = mnl_attr_get_payload(attr);
		else if (mnl_attr_get_type(attr) == SMC_DIAG_LGRINFO)
			group = mnl_attr_get_payload(attr);
		else if (mnl_attr_get_type(attr) == SMC_DIAG_CONNINFO)
			conn = mnl_attr_get_payload(attr);
	}
	if (why) {
		sock.reason = why->reason;
		sock.peer_reason = why->peer_diagnosis;
	}
	if (conn) {
		sock.rmb_size = conn->rmbe_size;
		sock.peer_rmb_size = conn->peer_rmbe_size;
	}

	if (msg.diag_mode == SMC_DIAG_MODE_FALLBACK_TCP) {
		sock.transport = TRANSPORT_TCP;
	} else if (msg.diag_mode == SMC_DIAG_MODE_SMCD) {
		sock.transport = TRANSPORT_SMCD;
	} else if (group) {
		/* An unconnected socket has mode SMC-R too: only a link is proof. */
		sock.transport = TRANSPORT_SMCR;
		memcpy(sock.device, group->lnk[0].ibname, sizeof(sock.device) - 1);
		sock.link_id = group->lnk[0].link_id;
	}
	visitor->visit(&sock, visitor->arg);
	return MNL_CB_OK;
}

void diag_for_each(diag_socket_fn *visit, void *arg)
{
	struct nlmsghdr *request = nl_start(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP);
	struct smc_diag_req *query = mnl_nlmsg_put_extra_header(request, sizeof(*query));
	struct visitor visitor = { visit, arg };

	query->diag_family = AF_SMC;
	query->diag_ext = 1 << (SMC_DIAG_LGRINFO - 1) | 1 << (SMC_DIAG_CONNINFO - 1);
	errno = nl_talk(NETLINK_SOCK_DIAG, request, read_socket, &visitor);
	if (errno)
		err(1, "cannot list SMC sockets (is smc_diag loaded?)");
}

struct search {
	struct diag_socket *found;
	unsigned int count;
};

static void match_inode(const struct diag_socket *sock, void *arg)
{
	struct search *search = arg;

	for (unsigned int i = 0; i < search->count; i++)
		if (search->found[i].inode == sock->inode && !search->found[i].transport)
			search->found[i] = *sock;
}

void diag_find(const int *fds, struct diag_socket *found, unsigned int count)
{
	struct search search = { found, count };
	unsigned int done = 0;

	for (unsigned int i = 0; i < count; i++) {
		struct stat file;

		if (fstat(fds[i], &file))
			err(1, "fstat");
		found[i] = (struct diag_socket){ .inode = file.st_ino };
	}
	for (int dumps = 0; dumps < MAX_DUMPS && done < count; dumps++) {
		if (dumps >= HASTY_DUMPS)
			usleep(RETRY_US);
		diag_for_each(match_inode, &search);
		while (done < count && found[done].transport)
			done++;
	}
	/* One that was listed has a state. */
	for (; done < count; done++)
		if (!found[done].state)
			errx(1, "smc_diag does not list socket %u", done);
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
