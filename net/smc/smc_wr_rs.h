/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The calls between the glue and wr/ffi/, which has their rules.
 *
 * bindgen reads this file, so it must not include the rest of net/smc.
 */

#ifndef SMC_WR_RS_H
#define SMC_WR_RS_H

#include <linux/bvec.h>
#include <rdma/ib_verbs.h>

struct iov_iter;
struct smc_link;
struct smc_sock;
struct smc_wr_rx_handler;
struct smc_wr_tx_pend_priv;
struct ubuf_info;

/* Rust objects, which C only passes back */
struct smc_wr_rs_device;
struct smc_wr_rs_group;
struct smc_wr_rs_link;
struct smc_wr_rs_conn;
struct smc_wr_rs_peers;

#define SMC_WR_RS_TX_SIZE	44
#define SMC_WR_RS_SHORT_SIZE	48
#define SMC_WR_RS_LONG_SIZE	8192
#define SMC_WR_RS_MAX_COUNTERS	64
#define SMC_WR_RS_MAX_STEERING	256
#define SMC_WR_RS_NAME_SIZE	40

typedef void (*smc_wr_rs_tx_handler)(struct smc_wr_tx_pend_priv *priv,
				     struct smc_link *link,
				     enum ib_wc_status status);

/* What an LLC message's completion handler needs. Its address stands for the slot. */
struct smc_wr_receipt {
	u64 priv[4];
	smc_wr_rs_tx_handler handler;
};

/* 0 is never. */
struct smc_wr_settings {
	u32 defer_usecs;
	u32 failover_timeout_ms;
	u32 stall_timeout_ms;
};

struct smc_wr_link_config {
	u32 port;
	u32 send_slots;
	u32 recv_buffers;
	u32 shared_buffers;
	bool slots_chosen;
	bool buffers_chosen;
	bool v2;
};

struct smc_wr_link_info {
	struct ib_pd *pd;
	u32 qp_num;
};

struct smc_wr_peer {
	u8 gid[16];
	u8 mac[ETH_ALEN];
	u8 sgid_index;
	u8 hop_limit;
	u8 traffic_class;
	u8 service_level;
	u32 port;
	enum ib_mtu mtu;
	u32 qp_num;
	u32 psn;
};

/* The peer's RMB, as one link reaches it */
struct smc_wr_target {
	u64 addr;
	u32 rkey;
	bool is_known;
};

/* How a write is to be handled */
struct smc_wr_intent {
	u32 most_buffered;
	u32 most_unsent;
	u32 task;
	u32 wait_usecs;
	bool is_corked;
	bool is_urgent;
};

/* The start of the @left bytes of a write, as @count runs of contiguous pages */
struct smc_wr_loan {
	const struct bio_vec *runs;
	u32 count;
	size_t left;
	struct ubuf_info *notice;
};

/* What the peer has said so far. It replaces any with a lower serial. */
struct smc_wr_news {
	u32 token;
	u32 serial;
	u32 napi_id;
	u32 count;
	u16 wrap;
	u8 prod_flags;
	u8 state_flags;
};

/* How far the stream that we send has got, in bytes, and the last messages */
struct smc_wr_conn_state {
	u64 written;
	u64 announced;
	u64 done;
	u64 read;
	u16 last_sent;
	u16 last_received;
};

struct smc_wr_device_state {
	u64 counters[SMC_WR_RS_MAX_COUNTERS];
	u32 steering[SMC_WR_RS_MAX_STEERING];
	u32 steering_len;
	u32 shared_recv_buffers;
};

struct smc_wr_link_state {
	u64 counters[SMC_WR_RS_MAX_COUNTERS];
	u32 qp_num;
	u32 slots;
	u32 slots_in_use;
	u32 recv_buffers;
	u32 cq_size;
	u32 vector;
	u32 recv_buffers_max;
	u32 send_window;
	u32 cpu;
	u32 active_flows;
	u32 moderation;
	u32 flooding;
	/* From smc_wr_glue_describe() */
	u32 port;
	u32 group_id;
	u32 link_id;
	u32 connections;
	u64 net_cookie;
};

/* One connection, as wr/peer knows it. C fills in the first three. */
struct smc_wr_contact {
	u8 addr[16];	/* the peer's; IPv4 is mapped */
	u16 port;	/* the server's */
	bool is_server;
	bool probes;
	bool counted;
	bool counted_for_port;
	u32 tcp_reason;	/* why it is to use TCP, or 0 */
	u64 opened;
};

/* The size that wr/peer gave an RMB. C fills in the first three, as above. */
struct smc_wr_rmb_grant {
	u8 addr[16];
	u16 port;
	bool is_server;
	u32 size;	/* 0 if there is none */
	u64 since;
};

/* An address or a port of 0 stands for any. */
struct smc_wr_peer_record {
	u8 addr[16];
	u16 port;
	bool is_server;
	bool on_tcp;
	u32 position;
	u32 reason;
	u32 pause_ms;
	u32 failures;
	u32 opened;
	u32 closed_short;
};

/* What wr/watch.rs remembers of a connection. Times are in ms, and 0 is never. */
struct smc_wr_watch_state {
	u64 acked;
	u64 heard;
	u64 probed;
	u64 waiting_since;
	u64 asked_for_data;
	u64 asked_when_idle;
};

/* A connection as it is now, and its options. A keep_idle of 0 is no keepalive. */
struct smc_wr_watch_sample {
	u64 now;
	u64 heard;
	u64 active;
	u64 acked;
	u32 user_timeout;
	u32 keep_idle;
	u32 keep_interval;
	u32 keep_count;
	bool has_unacked;
};

struct smc_wr_watch_plan {
	u32 pause_ms;	/* until the next look, or 0 for none */
	bool look_on_send;
	bool probe;
	bool overdue;
	bool timed_out;
};

/* Under the socket's lock, but for the doubt and @hurried */
struct smc_wr_watch {
	bool look_on_send;
	bool running;
	bool hurried;
	bool in_doubt;
	u32 acked_at_doubt;
	struct smc_wr_watch_state state;
	struct delayed_work work;
};

enum smc_wr_link_status {
	SMC_WR_LINK_SENDABLE,
	SMC_WR_LINK_TERMINATING,
	SMC_WR_LINK_GONE,
};

/* Implemented in Rust. Constructors return an ERR_PTR() on failure. */
int smc_wr_rs_register(u8 type, const struct smc_wr_rx_handler *handler,
		       u16 min_len, u16 max_len);

bool smc_wr_rs_admit(struct ib_device *ibdev);
struct smc_wr_rs_device *smc_wr_rs_device_new(struct ib_device *ibdev);
void smc_wr_rs_device_free(struct smc_wr_rs_device *device);

struct smc_wr_rs_group *smc_wr_rs_group_new(void);
void smc_wr_rs_group_free(struct smc_wr_rs_group *group);

struct smc_wr_rs_link *
smc_wr_rs_link_new(struct smc_wr_rs_device *device,
		   struct smc_wr_rs_group *group, struct smc_link *owner,
		   const struct smc_wr_link_config *config,
		   struct smc_wr_link_info *info);
int smc_wr_rs_link_connect(struct smc_wr_rs_link *link,
			   const struct smc_wr_peer *peer);
int smc_wr_rs_link_start(struct smc_wr_rs_link *link, u32 psn);
void smc_wr_rs_link_stop(struct smc_wr_rs_link *link);
void smc_wr_rs_link_free(struct smc_wr_rs_link *link);

int smc_wr_rs_take_llc_slot(struct smc_wr_rs_link *link,
			    smc_wr_rs_tx_handler handler, void **message,
			    bool is_long, struct smc_wr_receipt **slot,
			    bool atomic);
void smc_wr_rs_return_slot(struct smc_wr_rs_link *link,
			   struct smc_wr_receipt *slot);
int smc_wr_rs_send_control(struct smc_wr_rs_link *link,
			   struct smc_wr_receipt *slot, u32 len);
int smc_wr_rs_send_last(struct smc_wr_rs_link *link,
			struct smc_wr_receipt *slot, unsigned long timeout);
int smc_wr_rs_register_mr(struct smc_wr_rs_link *link, struct ib_mr *mr);
void smc_wr_rs_settle(struct smc_wr_rs_link *link, bool failed);
void smc_wr_rs_wake_senders(struct smc_wr_rs_link *link);

struct smc_wr_rs_conn *smc_wr_rs_conn_open(struct smc_wr_rs_group *group,
					   struct smc_sock *smc, u32 token, u32 rmb_size);
void smc_wr_rs_conn_start(struct smc_wr_rs_conn *conn, struct smc_wr_rs_link *link,
			  struct smc_wr_target target, u32 peer_token, u32 peer_rmb_size);
void smc_wr_rs_conn_move(struct smc_wr_rs_conn *conn, struct smc_wr_rs_link *link,
			 struct smc_wr_target target, u8 ending);
void smc_wr_rs_conn_revoke(struct smc_wr_rs_conn *conn);
void smc_wr_rs_conn_close(struct smc_wr_rs_conn *conn);
void smc_wr_rs_conn_free(struct smc_wr_rs_conn *conn);
int smc_wr_rs_conn_copy(struct smc_wr_rs_conn *conn, const struct smc_wr_intent *intent,
			struct iov_iter *from);
int smc_wr_rs_conn_lend(struct smc_wr_rs_conn *conn, const struct smc_wr_intent *intent,
			const struct smc_wr_loan *loan);
bool smc_wr_rs_conn_uncork(struct smc_wr_rs_conn *conn, const struct smc_wr_intent *intent);
void smc_wr_rs_conn_push(struct smc_wr_rs_conn *conn);
void smc_wr_rs_conn_tell(struct smc_wr_rs_conn *conn, u8 ending);
void smc_wr_rs_conn_consume(struct smc_wr_rs_conn *conn, u16 wrap, u32 count,
			    bool needs_more, u32 task);
void smc_wr_rs_conn_pause(struct smc_wr_rs_conn *conn, u32 task);
u32 smc_wr_rs_conn_unsent(struct smc_wr_rs_conn *conn);
void smc_wr_rs_conn_state(struct smc_wr_rs_conn *conn, struct smc_wr_conn_state *state);

/* After a "not yet" from one of these, smc_wr_glue_progressed() is called. */
bool smc_wr_rs_conn_is_writable(struct smc_wr_rs_conn *conn, u32 most_buffered,
				u32 most_unsent);
bool smc_wr_rs_conn_finish(struct smc_wr_rs_conn *conn);
bool smc_wr_rs_conn_is_quiet(struct smc_wr_rs_conn *conn);
u32 smc_wr_rs_conn_outstanding(struct smc_wr_rs_conn *conn);

void smc_wr_rs_device_state(struct smc_wr_rs_device *device,
			    struct smc_wr_device_state *state);
bool smc_wr_rs_link_state(struct smc_wr_rs_device *device, u32 qp_num,
			  struct smc_wr_link_state *state);
bool smc_wr_rs_counter_name(u32 index, u64 value, char *name);
int smc_wr_rs_steer(struct smc_wr_rs_device *device, const u32 *table, u32 len);

struct smc_wr_rs_peers *smc_wr_rs_peers_new(void);
void smc_wr_rs_peers_free(struct smc_wr_rs_peers *peers);
void smc_wr_rs_peer_begin(struct smc_wr_rs_peers *peers,
			  struct smc_wr_contact *contact);
bool smc_wr_rs_peer_withholds(struct smc_wr_rs_peers *peers, u16 port);
void smc_wr_rs_peer_connected(struct smc_wr_rs_peers *peers,
			      struct smc_wr_contact *contact, bool is_smcd);
u32 smc_wr_rs_peer_fell_back(struct smc_wr_rs_peers *peers,
			     struct smc_wr_contact *contact, u32 reason,
			     u32 diagnosis);
void smc_wr_rs_peer_closed(struct smc_wr_rs_peers *peers,
			   struct smc_wr_contact *contact, u64 messages, u64 bytes);
bool smc_wr_rs_peer_record(struct smc_wr_rs_peers *peers, u32 position,
			   struct smc_wr_peer_record *record);
void smc_wr_rs_peer_forget(struct smc_wr_rs_peers *peers, const u8 *addr);
void smc_wr_rs_rmb_grant(struct smc_wr_rs_peers *peers,
			 struct smc_wr_rmb_grant *grant, u64 room);
void smc_wr_rs_rmb_release(struct smc_wr_rs_peers *peers,
			   struct smc_wr_rmb_grant *grant, u64 bytes, u32 peak);

void smc_wr_rs_watch_look(struct smc_wr_watch_state *state,
			  const struct smc_wr_watch_sample *sample,
			  struct smc_wr_watch_plan *plan);

/* Implemented in C */
enum smc_wr_link_status smc_wr_glue_status(struct smc_link *link);
void smc_wr_glue_link_down(struct smc_link *link);
void smc_wr_glue_heard(struct smc_link *link);
bool smc_wr_glue_is_draining(struct smc_link *link);
void smc_wr_glue_probe_spares(struct smc_link *link);
bool smc_wr_glue_heard_spare(struct smc_link *link, u32 msecs);
void smc_wr_glue_doubt_peer(struct smc_link *link);
bool smc_wr_glue_is_soft_roce(struct smc_link *link);
void smc_wr_glue_settings(struct smc_wr_settings *settings);
bool smc_wr_glue_short_conns_on_tcp(void);
void smc_wr_glue_received(struct smc_link *link,
			  const struct smc_wr_rx_handler *handler,
			  const u8 *message, u32 len);
void smc_wr_glue_describe(struct smc_link *link, struct smc_wr_link_state *state);

void smc_wr_glue_sock_hold(struct smc_sock *smc);
void smc_wr_glue_sock_put(struct smc_sock *smc);
void smc_wr_glue_arrived(struct smc_sock *smc, const struct smc_wr_news *news);
void smc_wr_glue_progressed(struct smc_sock *smc);
void smc_wr_glue_reset(struct smc_sock *smc, u32 token);
bool smc_wr_glue_charge(struct smc_sock *smc, u32 pages, bool force);
void smc_wr_glue_uncharge(struct smc_sock *smc, u32 pages);
void smc_wr_glue_notify(struct ubuf_info *notice);

#endif /* SMC_WR_RS_H */
