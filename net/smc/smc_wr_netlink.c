// SPDX-License-Identifier: GPL-2.0
/*
 * Shows the Rust work-request layer's devices, links and peers over netlink.
 *
 * A link belongs to the network namespace of the socket that made its group.
 * The initial namespace sees everything, and any other only its own links.
 */

#include "smc.h"
#include "smc_clc.h"
#include "smc_ib.h"
#include "smc_wr.h"
#include "smc_wr_netlink_gen.h"
#include "smc_wr_rs.h"

/* Where a dump goes on */
struct smc_wr_nl_cursor {
	u32 device;	/* ib_device.index */
	u32 qp_num;
};

/* One part of a dump */
struct smc_wr_nl_dump {
	struct sk_buff *skb;
	struct netlink_callback *cb;
	struct smc_wr_nl_cursor *cursor;
	struct net *net;
	struct smc_ib_device *smcibdev;
	struct smc_wr_device_state device;
	struct smc_wr_link_state link;
};

static struct genl_family smc_wr_nl_family;

/* Also waits for a first link that is still setting the device up. */
static struct smc_wr_rs_device *smc_wr_nl_device(struct smc_ib_device *smcibdev)
{
	lockdep_assert_held(&smc_ib_devices.mutex);
	guard(mutex)(&smcibdev->mutex);
	return smcibdev->wr;
}

/* Reads the first link from @qp_num on that the reader may see. */
static bool smc_wr_nl_find_link(struct smc_wr_nl_dump *dump, u32 qp_num)
{
	struct smc_wr_link_state *link = &dump->link;

	while (smc_wr_rs_link_state(dump->smcibdev->wr, qp_num, link)) {
		if (net_eq(dump->net, &init_net) ||
		    link->net_cookie == dump->net->net_cookie)
			return true;
		qp_num = link->qp_num + 1;
	}
	return false;
}

static int smc_wr_nl_put_counters(struct sk_buff *skb, int type, const u64 *counters)
{
	char name[SMC_WR_RS_NAME_SIZE];
	struct nlattr *nest;

	for (u32 i = 0; i < SMC_WR_RS_MAX_COUNTERS; i++) {
		if (!smc_wr_rs_counter_name(i, counters[i], name))
			continue;
		nest = nla_nest_start(skb, type);
		if (!nest || nla_put_string(skb, SMC_WR_A_COUNTER_NAME, name) ||
		    nla_put_u64_64bit(skb, SMC_WR_A_COUNTER_VALUE, counters[i],
				      SMC_WR_A_COUNTER_PAD))
			return -EMSGSIZE;
		nla_nest_end(skb, nest);
	}
	return 0;
}

static bool smc_wr_nl_fill_device(struct smc_wr_nl_dump *dump)
{
	const struct smc_wr_device_state *device = &dump->device;
	struct ib_device *ibdev = dump->smcibdev->ibdev;
	struct sk_buff *skb = dump->skb;

	return !(nla_put_string(skb, SMC_WR_A_DEV_NAME, ibdev->name) ||
		 nla_put_u32(skb, SMC_WR_A_DEV_VECTORS, ibdev->num_comp_vectors) ||
		 nla_put(skb, SMC_WR_A_DEV_STEERING,
			 device->steering_len * sizeof(u32), device->steering) ||
		 nla_put_u32(skb, SMC_WR_A_DEV_SHARED_RECV_BUFFERS, device->shared_recv_buffers) ||
		 smc_wr_nl_put_counters(skb, SMC_WR_A_DEV_COUNTER, device->counters));
}

static bool smc_wr_nl_fill_link(struct smc_wr_nl_dump *dump)
{
	const struct smc_wr_link_state *link = &dump->link;
	struct sk_buff *skb = dump->skb;

	return !(nla_put_string(skb, SMC_WR_A_LINK_DEV_NAME, dump->smcibdev->ibdev->name) ||
		 nla_put_u32(skb, SMC_WR_A_LINK_QPN, link->qp_num) ||
		 nla_put_u32(skb, SMC_WR_A_LINK_PORT, link->port) ||
		 nla_put_u32(skb, SMC_WR_A_LINK_GROUP_ID, link->group_id) ||
		 nla_put_u32(skb, SMC_WR_A_LINK_LINK_ID, link->link_id) ||
		 nla_put_u32(skb, SMC_WR_A_LINK_CONNECTIONS, link->connections) ||
		 nla_put_u32(skb, SMC_WR_A_LINK_SLOTS, link->slots) ||
		 nla_put_u32(skb, SMC_WR_A_LINK_SLOTS_IN_USE, link->slots_in_use) ||
		 nla_put_u32(skb, SMC_WR_A_LINK_RECV_BUFFERS, link->recv_buffers) ||
		 nla_put_u32(skb, SMC_WR_A_LINK_CQ_SIZE, link->cq_size) ||
		 nla_put_u32(skb, SMC_WR_A_LINK_VECTOR, link->vector) ||
		 nla_put_u32(skb, SMC_WR_A_LINK_RECV_BUFFERS_MAX, link->recv_buffers_max) ||
		 nla_put_u32(skb, SMC_WR_A_LINK_SEND_WINDOW, link->send_window) ||
		 nla_put_u32(skb, SMC_WR_A_LINK_CPU, link->cpu) ||
		 nla_put_u32(skb, SMC_WR_A_LINK_ACTIVE_FLOWS, link->active_flows) ||
		 nla_put_u32(skb, SMC_WR_A_LINK_MODERATION, link->moderation) ||
		 nla_put_u32(skb, SMC_WR_A_LINK_FLOODING, link->flooding) ||
		 smc_wr_nl_put_counters(skb, SMC_WR_A_LINK_COUNTER, link->counters));
}

static int smc_wr_nl_put(struct smc_wr_nl_dump *dump,
			 bool (*fill)(struct smc_wr_nl_dump *dump))
{
	const struct genl_info *info = genl_info_dump(dump->cb);
	void *header = genlmsg_put(dump->skb, info->snd_portid, info->snd_seq,
				   &smc_wr_nl_family, NLM_F_MULTI, info->genlhdr->cmd);

	if (!header)
		return -EMSGSIZE;
	if (!fill(dump)) {
		genlmsg_cancel(dump->skb, header);
		return -EMSGSIZE;
	}
	genlmsg_end(dump->skb, header);
	return 0;
}

static int smc_wr_nl_put_device(struct smc_wr_nl_dump *dump)
{
	u64 *total = dump->device.counters;

	smc_wr_rs_device_state(dump->smcibdev->wr, &dump->device);
	if (!net_eq(dump->net, &init_net)) {
		if (!smc_wr_nl_find_link(dump, 0))
			return 0;
		memset(total, 0, sizeof(dump->device.counters));
		do {
			for (u32 i = 0; i < SMC_WR_RS_MAX_COUNTERS; i++)
				total[i] += dump->link.counters[i];
		} while (smc_wr_nl_find_link(dump, dump->link.qp_num + 1));
	}
	return smc_wr_nl_put(dump, smc_wr_nl_fill_device);
}

static int smc_wr_nl_put_links(struct smc_wr_nl_dump *dump)
{
	while (smc_wr_nl_find_link(dump, dump->cursor->qp_num)) {
		int rc = smc_wr_nl_put(dump, smc_wr_nl_fill_link);

		if (rc)
			return rc;
		dump->cursor->qp_num = dump->link.qp_num + 1;
	}
	return 0;
}

/* By index, so that one that comes or goes between two parts hides no other */
static struct smc_ib_device *smc_wr_nl_find_device(u32 index)
{
	struct smc_ib_device *smcibdev, *first = NULL;

	list_for_each_entry(smcibdev, &smc_ib_devices.list, list) {
		if (smcibdev->ibdev->index >= index && smc_wr_nl_device(smcibdev) &&
		    (!first || smcibdev->ibdev->index < first->ibdev->index))
			first = smcibdev;
	}
	return first;
}

static int smc_wr_nl_dump(struct sk_buff *skb, struct netlink_callback *cb,
			  int (*put)(struct smc_wr_nl_dump *dump))
{
	struct smc_wr_nl_dump *dump __free(kfree) = kzalloc_obj(*dump);
	struct smc_wr_nl_cursor *cursor = (void *)cb->ctx;
	int rc = 0;

	NL_ASSERT_CTX_FITS(struct smc_wr_nl_cursor);
	if (!dump)
		return -ENOMEM;
	dump->skb = skb;
	dump->cb = cb;
	dump->cursor = cursor;
	dump->net = sock_net(skb->sk);

	mutex_lock(&smc_ib_devices.mutex);
	while (!rc && (dump->smcibdev = smc_wr_nl_find_device(cursor->device))) {
		if (cursor->device != dump->smcibdev->ibdev->index)
			*cursor = (struct smc_wr_nl_cursor){ dump->smcibdev->ibdev->index };
		rc = put(dump);
		if (!rc)
			*cursor = (struct smc_wr_nl_cursor){ cursor->device + 1 };
	}
	mutex_unlock(&smc_ib_devices.mutex);
	return rc;
}

int smc_wr_nl_dev_get_dumpit(struct sk_buff *skb, struct netlink_callback *cb)
{
	return smc_wr_nl_dump(skb, cb, smc_wr_nl_put_device);
}

int smc_wr_nl_link_get_dumpit(struct sk_buff *skb, struct netlink_callback *cb)
{
	return smc_wr_nl_dump(skb, cb, smc_wr_nl_put_links);
}

static int smc_wr_nl_steer(struct smc_wr_rs_device *device, struct genl_info *info)
{
	const struct nlattr *table = info->attrs[SMC_WR_A_DEV_STEERING];
	int rc = -EINVAL;

	if (IS_ALIGNED(nla_len(table), sizeof(u32)))
		rc = smc_wr_rs_steer(device, nla_data(table), nla_len(table) / sizeof(u32));
	if (rc == -EINVAL)
		NL_SET_ERR_MSG_ATTR(info->extack, table,
				    "the number of entries must be a power of two up to 256");
	else if (rc == -ERANGE)
		NL_SET_ERR_MSG_ATTR(info->extack, table, "the device has no such vector");
	return rc;
}

int smc_wr_nl_dev_set_doit(struct sk_buff *skb, struct genl_info *info)
{
	const struct nlattr *name = info->attrs[SMC_WR_A_DEV_NAME];
	struct smc_ib_device *smcibdev;

	if (GENL_REQ_ATTR_CHECK(info, SMC_WR_A_DEV_NAME) ||
	    GENL_REQ_ATTR_CHECK(info, SMC_WR_A_DEV_STEERING))
		return -EINVAL;

	guard(mutex)(&smc_ib_devices.mutex);
	list_for_each_entry(smcibdev, &smc_ib_devices.list, list) {
		if (nla_strcmp(name, smcibdev->ibdev->name) ||
		    !rdma_dev_access_netns(smcibdev->ibdev, genl_info_net(info)))
			continue;
		return smc_wr_setup_dev(smcibdev) ?: smc_wr_nl_steer(smcibdev->wr, info);
	}
	NL_SET_ERR_MSG_ATTR(info->extack, name, "SMC has no such RDMA device");
	return -ENODEV;
}

static bool smc_wr_nl_fill_peer(struct sk_buff *skb, const struct smc_wr_peer_record *peer)
{
	if ((memchr_inv(peer->addr, 0, sizeof(peer->addr)) &&
	     nla_put(skb, SMC_WR_A_PEER_ADDRESS, sizeof(peer->addr), peer->addr)) ||
	    (peer->port && nla_put_u16(skb, SMC_WR_A_PEER_PORT, peer->port)) ||
	    (peer->is_server && nla_put_flag(skb, SMC_WR_A_PEER_SERVER)) ||
	    (peer->on_tcp && nla_put_flag(skb, SMC_WR_A_PEER_ON_TCP)) ||
	    nla_put_u32(skb, SMC_WR_A_PEER_REASON, peer->reason))
		return false;
	if (peer->reason == SMC_CLC_DECL_SHORT)
		return !(nla_put_u32(skb, SMC_WR_A_PEER_OPENED, peer->opened) ||
			 nla_put_u32(skb, SMC_WR_A_PEER_CLOSED_SHORT, peer->closed_short));
	return !(nla_put_u32(skb, SMC_WR_A_PEER_PAUSE_MS, peer->pause_ms) ||
		 nla_put_u32(skb, SMC_WR_A_PEER_FAILURES, peer->failures));
}

int smc_wr_nl_peer_get_dumpit(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct smc_wr_rs_peers *peers = smc_wr_peers(sock_net(skb->sk));
	const struct genl_info *info = genl_info_dump(cb);
	struct smc_wr_peer_record peer;
	u32 *position = (void *)cb->ctx;

	while (smc_wr_rs_peer_record(peers, *position, &peer)) {
		void *header = genlmsg_put(skb, info->snd_portid, info->snd_seq,
					   &smc_wr_nl_family, NLM_F_MULTI, info->genlhdr->cmd);

		if (!header)
			return -EMSGSIZE;
		if (!smc_wr_nl_fill_peer(skb, &peer)) {
			genlmsg_cancel(skb, header);
			return -EMSGSIZE;
		}
		genlmsg_end(skb, header);
		*position = peer.position + 1;
	}
	return 0;
}

int smc_wr_nl_peer_del_doit(struct sk_buff *skb, struct genl_info *info)
{
	const struct nlattr *addr = info->attrs[SMC_WR_A_PEER_ADDRESS];

	smc_wr_rs_peer_forget(smc_wr_peers(genl_info_net(info)), addr ? nla_data(addr) : NULL);
	return 0;
}

static struct genl_family smc_wr_nl_family __ro_after_init = {
	.name = SMC_WR_FAMILY_NAME,
	.version = SMC_WR_FAMILY_VERSION,
	.netnsok = true,
	.parallel_ops = true,
	.module = THIS_MODULE,
	.split_ops = smc_wr_nl_ops,
	.n_split_ops = ARRAY_SIZE(smc_wr_nl_ops),
};

int __init smc_wr_init(void)
{
	return genl_register_family(&smc_wr_nl_family);
}

void smc_wr_exit(void)
{
	genl_unregister_family(&smc_wr_nl_family);
}
