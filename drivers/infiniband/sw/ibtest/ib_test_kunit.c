// SPDX-License-Identifier: GPL-2.0
/*
 * Checks, through the verbs, that the test device is as strict as hardware.
 * This is in C because it posts what the Rust verbs refuse to express.
 */

#include <kunit/test.h>
#include <linux/delay.h>
#include <linux/iopoll.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_verbs.h>

#define NETDEV "ibtest0"
#define DEPTH 4
#define QKEY 0x1234
#define PSN 77
#define ENDLESS 7
#define WAIT_US (10 * USEC_PER_SEC)
#define REGION_START 0x70000

/* Only this page and the next are sent from, and only the two after are written. */
#define TARGET (2 * PAGE_SIZE)
#define MEMORY (4 * PAGE_SIZE)

struct bench {
	struct kunit *test;
	struct ib_device *device;
	struct ib_pd *pd;
	struct ib_cq *send_cq, *recv_cq;
	struct ib_qp *sender, *receiver;
	struct rdma_ah_attr address;
	u8 *memory;
	dma_addr_t dma;
	unsigned long events;
	atomic_t interrupts;
	bool in_hardirq;
	int cpu;
};

KUNIT_DEFINE_ACTION_WRAPPER(put_ib_device, ib_device_put, struct ib_device *);
KUNIT_DEFINE_ACTION_WRAPPER(destroy_pd, ib_dealloc_pd, struct ib_pd *);
KUNIT_DEFINE_ACTION_WRAPPER(destroy_cq, ib_destroy_cq, struct ib_cq *);
KUNIT_DEFINE_ACTION_WRAPPER(destroy_qp, ib_destroy_qp, struct ib_qp *);
KUNIT_DEFINE_ACTION_WRAPPER(destroy_srq, ib_destroy_srq, struct ib_srq *);
KUNIT_DEFINE_ACTION_WRAPPER(destroy_mr, ib_dereg_mr, struct ib_mr *);

static void destroy_ah(void *ah)
{
	rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
}

static void destroy_xrcd(void *xrcd)
{
	ib_dealloc_xrcd_user(xrcd, NULL);
}

static void free_memory(void *bench)
{
	struct bench *b = bench;

	dma_free_coherent(b->device->dma_device, MEMORY, b->memory, b->dma);
}

/* Checks that @object was made, and destroys it when the case ends. */
static void *keep(struct bench *b, void *object, kunit_action_t *destroy)
{
	KUNIT_ASSERT_NOT_ERR_OR_NULL(b->test, object);
	KUNIT_ASSERT_EQ(b->test, kunit_add_action_or_reset(b->test, destroy, object), 0);
	return object;
}

static void on_event(struct ib_event *event, void *bench)
{
	set_bit(event->event, &((struct bench *)bench)->events);
}

static void on_interrupt(struct ib_cq *cq, void *bench)
{
	struct bench *b = bench;

	b->in_hardirq = in_hardirq();
	b->cpu = smp_processor_id();
	/* Fully ordered, so that whoever sees the count sees the rest. */
	atomic_inc_return(&b->interrupts);
}

#define EXPECT_SOON(b, condition) ({						\
	bool holds;								\
	read_poll_timeout(, holds, holds, 100, WAIT_US, false, condition);	\
	KUNIT_EXPECT_TRUE_MSG((b)->test, holds, #condition);			\
})

static void expect_event(struct bench *b, enum ib_event_type event)
{
	EXPECT_SOON(b, test_and_clear_bit(event, &b->events));
}

static void expect_interrupts(struct bench *b, int count)
{
	EXPECT_SOON(b, atomic_read_acquire(&b->interrupts) >= count);
	usleep_range(500, 1000);
	KUNIT_EXPECT_EQ(b->test, atomic_read(&b->interrupts), count);
}

static struct ib_wc expect_completion(struct bench *b, struct ib_cq *cq, enum ib_wc_status status)
{
	struct ib_wc wc = { .status = -1 };

	EXPECT_SOON(b, ib_poll_cq(cq, 1, &wc) == 1);
	KUNIT_EXPECT_EQ(b->test, wc.status, status);
	return wc;
}

static void expect_no_completion(struct bench *b, struct ib_cq *cq)
{
	struct ib_wc wc;

	KUNIT_EXPECT_EQ(b->test, ib_poll_cq(cq, 1, &wc), 0);
}

static struct ib_cq *new_cq(struct bench *b, unsigned int depth, u32 vector)
{
	struct ib_cq_init_attr attr = { .cqe = depth, .comp_vector = vector };

	return keep(b, ib_create_cq(b->device, on_interrupt, on_event, b, &attr), destroy_cq);
}

static struct ib_qp *new_qp(struct bench *b, enum ib_qp_type type, struct ib_srq *srq)
{
	struct ib_qp_init_attr attr = {
		.qp_type = type, .event_handler = on_event, .qp_context = b,
		.send_cq = b->send_cq, .recv_cq = b->recv_cq, .srq = srq,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.cap = { .max_send_wr = DEPTH, .max_recv_wr = DEPTH,
			 .max_send_sge = 2, .max_recv_sge = 2 },
	};

	return keep(b, ib_create_qp(b->pd, &attr), destroy_qp);
}

static void move(struct bench *b, struct ib_qp *qp, struct ib_qp_attr *attr,
		 enum ib_qp_state state, int mask)
{
	attr->qp_state = state;
	KUNIT_ASSERT_EQ(b->test, ib_modify_qp(qp, attr, IB_QP_STATE | mask), 0);
}

static void connect(struct bench *b, struct ib_qp *qp, struct ib_qp *peer, u32 psn, u8 rnr_retry)
{
	struct ib_qp_attr attr = {
		.port_num = 1, .qp_access_flags = IB_ACCESS_REMOTE_WRITE,
		.ah_attr = b->address, .path_mtu = IB_MTU_1024, .dest_qp_num = peer->qp_num,
		.rq_psn = PSN, .sq_psn = psn, .min_rnr_timer = 1,
		.timeout = 8, .retry_cnt = 1, .rnr_retry = rnr_retry,
	};

	move(b, qp, &attr, IB_QPS_RESET, 0);
	move(b, qp, &attr, IB_QPS_INIT, IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS);
	move(b, qp, &attr, IB_QPS_RTR, IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
	     IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER);
	move(b, qp, &attr, IB_QPS_RTS, IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
	     IB_QP_SQ_PSN | IB_QP_MAX_QP_RD_ATOMIC);
}

static void reconnect(struct bench *b)
{
	connect(b, b->sender, b->receiver, PSN, ENDLESS);
	connect(b, b->receiver, b->sender, PSN, ENDLESS);
}

static void new_pair(struct bench *b, struct ib_srq *srq)
{
	b->sender = new_qp(b, IB_QPT_RC, NULL);
	b->receiver = new_qp(b, IB_QPT_RC, srq);
	reconnect(b);
}

static struct ib_sge segment(struct bench *b, size_t offset, u32 length)
{
	return (struct ib_sge){ b->dma + offset, length, b->pd->local_dma_lkey };
}

static int post_recv(struct bench *b, u32 length)
{
	struct ib_sge sge = segment(b, TARGET, length);
	struct ib_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };

	if (b->receiver->srq)
		return ib_post_srq_recv(b->receiver->srq, &wr, NULL);
	return ib_post_recv(b->receiver, &wr, NULL);
}

static int post_send(struct bench *b, struct ib_sge sge, int flags)
{
	struct ib_send_wr wr = {
		.opcode = IB_WR_SEND, .send_flags = flags, .sg_list = &sge, .num_sge = 1,
	};

	return ib_post_send(b->sender, &wr, NULL);
}

static void exchange(struct bench *b, int flags)
{
	KUNIT_ASSERT_EQ(b->test, post_recv(b, 8), 0);
	KUNIT_ASSERT_EQ(b->test, post_send(b, segment(b, 0, 8), flags), 0);
}

static int bench_init(struct kunit *test)
{
	struct bench *b = kunit_kzalloc(test, sizeof(*b), GFP_KERNEL);
	struct net_device *netdev = dev_get_by_name(&init_net, NETDEV);
	union ib_gid gid;

	if (!netdev)
		kunit_skip(test, "needs a test-mlx5 device on the net device " NETDEV);
	test->priv = ib_device_get_by_netdev(netdev, RDMA_DRIVER_UNKNOWN);
	dev_put(netdev);
	KUNIT_ASSERT_NOT_NULL(test, b);
	b->test = test;
	b->device = keep(b, test->priv, put_ib_device);
	test->priv = b;

	b->memory = dma_alloc_coherent(b->device->dma_device, MEMORY, &b->dma, GFP_KERNEL);
	KUNIT_ASSERT_NOT_NULL(test, b->memory);
	keep(b, b, free_memory);
	for (size_t i = 0; i < TARGET; i++)
		b->memory[i] = 1 + i % 251;

	KUNIT_ASSERT_EQ(test, rdma_query_gid(b->device, 1, 0, &gid), 0);
	b->address.type = RDMA_AH_ATTR_TYPE_ROCE;
	rdma_ah_set_port_num(&b->address, 1);
	rdma_ah_set_grh(&b->address, &gid, 0, 0, 1, 0);

	b->pd = keep(b, ib_alloc_pd(b->device, 0), destroy_pd);
	b->send_cq = new_cq(b, 63, 0);
	b->recv_cq = new_cq(b, 63, 1);
	new_pair(b, NULL);
	return 0;
}

static void gathers_and_scatters(struct kunit *test)
{
	struct bench *b = test->priv;
	struct ib_sge from[] = { segment(b, 0, 10), segment(b, 100, 30) };
	struct ib_sge to[] = { segment(b, TARGET, 25), segment(b, TARGET + 100, 50) };
	struct ib_send_wr send = { .opcode = IB_WR_SEND, .sg_list = from, .num_sge = 2 };
	struct ib_recv_wr recv = { .wr_id = 42, .sg_list = to, .num_sge = 2 };
	struct ib_wc wc;

	KUNIT_ASSERT_EQ(test, ib_post_recv(b->receiver, &recv, NULL), 0);
	KUNIT_ASSERT_EQ(test, ib_post_send(b->sender, &send, NULL), 0);
	wc = expect_completion(b, b->recv_cq, IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, wc.wr_id, 42);
	KUNIT_EXPECT_EQ(test, wc.byte_len, 40);
	KUNIT_EXPECT_PTR_EQ(test, wc.qp, b->receiver);
	KUNIT_EXPECT_MEMEQ(test, b->memory + TARGET, b->memory, 10);
	KUNIT_EXPECT_MEMEQ(test, b->memory + TARGET + 10, b->memory + 100, 15);
	KUNIT_EXPECT_MEMEQ(test, b->memory + TARGET + 100, b->memory + 115, 15);
	KUNIT_EXPECT_EQ(test, b->memory[TARGET + 25] | b->memory[TARGET + 115], 0);
	expect_no_completion(b, b->send_cq);
}

static void inline_data_outlives_an_rnr(struct kunit *test)
{
	struct bench *b = test->priv;
	char text[57] = "inline";
	struct ib_sge sge = { (uintptr_t)text, sizeof(text) };

	/* mlx5 grants 56 bytes to a queue pair with two segments. */
	KUNIT_EXPECT_EQ(test, post_send(b, sge, IB_SEND_INLINE), -EINVAL);
	sge.length--;
	KUNIT_ASSERT_EQ(test, post_send(b, sge, IB_SEND_INLINE | IB_SEND_SIGNALED), 0);
	memzero_explicit(text, sizeof(text));
	msleep(20);
	expect_no_completion(b, b->send_cq);

	KUNIT_ASSERT_EQ(test, post_recv(b, 64), 0);
	expect_completion(b, b->send_cq, IB_WC_SUCCESS);
	KUNIT_EXPECT_STREQ(test, (char *)b->memory + TARGET, "inline");
}

static void retries_run_out(struct kunit *test)
{
	struct bench *b = test->priv;

	connect(b, b->sender, b->receiver, PSN, 2);
	KUNIT_ASSERT_EQ(test, post_send(b, segment(b, 0, 8), 0), 0);
	expect_completion(b, b->send_cq, IB_WC_RNR_RETRY_EXC_ERR);

	connect(b, b->sender, b->receiver, PSN + 1, ENDLESS);
	exchange(b, 0);
	expect_completion(b, b->send_cq, IB_WC_RETRY_EXC_ERR);
	expect_no_completion(b, b->recv_cq);
}

static void checks_local_keys_and_lengths(struct kunit *test)
{
	struct bench *b = test->priv;
	struct ib_pd *other = keep(b, ib_alloc_pd(b->device, 0), destroy_pd);
	const struct ib_sge bad[] = {
		{ b->dma, 8, b->pd->local_dma_lkey + 1 },
		{ b->dma, 8, other->local_dma_lkey },
		{ (uintptr_t)b->memory, 8, b->pd->local_dma_lkey },
	};

	for (int i = 0; i < ARRAY_SIZE(bad); i++) {
		KUNIT_ASSERT_EQ(test, post_recv(b, 8), 0);
		KUNIT_ASSERT_EQ(test, post_send(b, bad[i], 0), 0);
		expect_completion(b, b->send_cq, IB_WC_LOC_PROT_ERR);
		expect_no_completion(b, b->recv_cq);
		reconnect(b);
	}

	KUNIT_ASSERT_EQ(test, post_recv(b, 7), 0);
	KUNIT_ASSERT_EQ(test, post_send(b, segment(b, 0, 8), 0), 0);
	expect_completion(b, b->recv_cq, IB_WC_LOC_LEN_ERR);
	expect_completion(b, b->send_cq, IB_WC_REM_INV_REQ_ERR);
	KUNIT_EXPECT_EQ(test, b->memory[TARGET + 7], 0);
}

/* Registers the two target pages, the later one first. */
static struct ib_mr *register_target(struct bench *b, int access)
{
	struct ib_mr *mr = keep(b, ib_alloc_mr(b->pd, IB_MR_TYPE_MEM_REG, 2), destroy_mr);
	struct ib_reg_wr wr = {
		.wr = { .opcode = IB_WR_REG_MR, .send_flags = IB_SEND_SIGNALED },
		.mr = mr, .key = mr->rkey, .access = access,
	};
	struct scatterlist pages[2];

	sg_init_table(pages, 2);
	for (int i = 0; i < 2; i++) {
		sg_dma_address(&pages[i]) = b->dma + TARGET + (1 - i) * PAGE_SIZE;
		sg_dma_len(&pages[i]) = PAGE_SIZE;
	}
	KUNIT_ASSERT_EQ(b->test, ib_map_mr_sg(mr, pages, 2, NULL, PAGE_SIZE), 2);
	mr->iova = REGION_START;
	/* So that the end of the region is not also the end of its pages. */
	mr->length--;
	KUNIT_ASSERT_EQ(b->test, ib_post_send(b->receiver, &wr.wr, NULL), 0);
	KUNIT_EXPECT_EQ(b->test, expect_completion(b, b->send_cq, IB_WC_SUCCESS).opcode,
			IB_WC_REG_MR);
	return mr;
}

static void write_16(struct bench *b, u32 key, long offset, enum ib_wc_status status)
{
	struct ib_sge sge = segment(b, 0, 16);
	struct ib_rdma_wr wr = {
		.wr = { .opcode = IB_WR_RDMA_WRITE, .send_flags = IB_SEND_SIGNALED,
			.sg_list = &sge, .num_sge = 1 },
		.remote_addr = REGION_START + offset, .rkey = key,
	};

	KUNIT_ASSERT_EQ(b->test, ib_post_send(b->sender, &wr.wr, NULL), 0);
	expect_completion(b, b->send_cq, status);
	if (status != IB_WC_SUCCESS) {
		expect_event(b, IB_EVENT_QP_ACCESS_ERR);
		reconnect(b);
	}
}

static void checks_remote_keys_and_bounds(struct kunit *test)
{
	struct bench *b = test->priv;
	u32 key = register_target(b, IB_ACCESS_REMOTE_WRITE)->rkey;
	struct ib_send_wr invalidate = { .opcode = IB_WR_LOCAL_INV, .ex.invalidate_rkey = key };

	write_16(b, key + 1, 0, IB_WC_REM_ACCESS_ERR);
	write_16(b, key, -1, IB_WC_REM_ACCESS_ERR);
	write_16(b, key, 2 * PAGE_SIZE - 16, IB_WC_REM_ACCESS_ERR);
	write_16(b, register_target(b, IB_ACCESS_LOCAL_WRITE)->rkey, 0, IB_WC_REM_ACCESS_ERR);
	KUNIT_EXPECT_NULL(test, memchr_inv(b->memory + TARGET, 0, MEMORY - TARGET));

	write_16(b, key, 2 * PAGE_SIZE - 17, IB_WC_SUCCESS);
	write_16(b, key, PAGE_SIZE - 6, IB_WC_SUCCESS);
	KUNIT_EXPECT_MEMEQ(test, b->memory + MEMORY - 6, b->memory, 6);
	KUNIT_EXPECT_MEMEQ(test, b->memory + TARGET, b->memory + 6, 10);

	KUNIT_ASSERT_EQ(test, ib_post_send(b->receiver, &invalidate, NULL), 0);
	write_16(b, key, 0, IB_WC_REM_ACCESS_ERR);
}

static void refuses_a_full_queue_until_polled(struct kunit *test)
{
	struct bench *b = test->priv;
	/* mlx5 rounds four requests of 192 bytes up to 1024 bytes, which hold five. */
	struct ib_rdma_wr chain[6] = {};
	const struct ib_send_wr *bad = NULL;

	for (int i = 0; i < ARRAY_SIZE(chain); i++) {
		chain[i].wr.opcode = IB_WR_RDMA_WRITE;
		chain[i].wr.next = i + 1 < ARRAY_SIZE(chain) ? &chain[i + 1].wr : NULL;
	}
	chain[4].wr.send_flags = IB_SEND_SIGNALED;
	KUNIT_EXPECT_EQ(test, ib_post_send(b->sender, &chain[0].wr, &bad), -ENOMEM);
	KUNIT_EXPECT_TRUE(test, bad == &chain[5].wr);
	KUNIT_EXPECT_EQ(test, ib_post_send(b->sender, &chain[5].wr, NULL), -ENOMEM);
	expect_completion(b, b->send_cq, IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, ib_post_send(b->sender, &chain[1].wr, NULL), 0);

	for (int i = 0; i < DEPTH; i++)
		KUNIT_EXPECT_EQ(test, post_recv(b, 8), 0);
	KUNIT_EXPECT_EQ(test, post_recv(b, 8), -ENOMEM);
}

static void flushes_in_error_and_refuses_in_reset(struct kunit *test)
{
	struct bench *b = test->priv;
	struct ib_qp_attr attr = {};

	KUNIT_ASSERT_EQ(test, post_send(b, segment(b, 0, 8), 0), 0);
	move(b, b->sender, &attr, IB_QPS_ERR, 0);
	expect_completion(b, b->send_cq, IB_WC_WR_FLUSH_ERR);
	move(b, b->receiver, &attr, IB_QPS_ERR, 0);
	exchange(b, 0);
	expect_completion(b, b->recv_cq, IB_WC_WR_FLUSH_ERR);

	move(b, b->sender, &attr, IB_QPS_RESET, 0);
	expect_no_completion(b, b->send_cq);
	KUNIT_EXPECT_EQ(test, post_send(b, segment(b, 0, 8), 0), -EINVAL);
	attr.qp_state = IB_QPS_ERR;
	KUNIT_EXPECT_EQ(test, ib_modify_qp(b->sender, &attr, IB_QP_STATE), -EINVAL);
}

static void overflows_a_cq(struct kunit *test)
{
	struct bench *b = test->priv;
	struct ib_wc wc[DEPTH];

	b->recv_cq = new_cq(b, DEPTH - 1, 0);
	new_pair(b, NULL);
	for (int i = 0; i < DEPTH; i++)
		exchange(b, 0);
	expect_event(b, IB_EVENT_CQ_ERR);
	expect_event(b, IB_EVENT_QP_FATAL);
	KUNIT_EXPECT_EQ(test, ib_poll_cq(b->recv_cq, DEPTH, wc), DEPTH - 1);
	KUNIT_EXPECT_EQ(test, ib_poll_cq(b->recv_cq, DEPTH, wc), -EIO);
}

static void interrupts_once_on_its_vector(struct kunit *test)
{
	struct bench *b = test->priv;

	ib_req_notify_cq(b->recv_cq, IB_CQ_SOLICITED);
	exchange(b, 0);
	expect_interrupts(b, 0);
	exchange(b, IB_SEND_SOLICITED);
	exchange(b, IB_SEND_SOLICITED);
	expect_interrupts(b, 1);
	KUNIT_EXPECT_EQ(test, b->in_hardirq, !IS_ENABLED(CONFIG_PREEMPT_RT));
	if (cpu_online(1 % nr_cpu_ids))
		KUNIT_EXPECT_EQ(test, b->cpu, 1 % nr_cpu_ids);

	/* mlx5 does not report what is waiting: it interrupts. */
	KUNIT_EXPECT_EQ(test, ib_req_notify_cq(b->recv_cq, IB_CQ_NEXT_COMP |
					       IB_CQ_REPORT_MISSED_EVENTS), 0);
	expect_interrupts(b, 2);
}

static void moderates_by_count_and_time(struct kunit *test)
{
	struct bench *b = test->priv;
	ktime_t start;

	KUNIT_EXPECT_EQ(test, rdma_set_cq_moderation(b->recv_cq, 2, 4096), -EINVAL);
	KUNIT_ASSERT_EQ(test, rdma_set_cq_moderation(b->recv_cq, 2, 4095), 0);
	ib_req_notify_cq(b->recv_cq, IB_CQ_NEXT_COMP);
	start = ktime_get();
	exchange(b, 0);
	EXPECT_SOON(b, atomic_read(&b->interrupts) == 1);
	KUNIT_EXPECT_GE(test, ktime_us_delta(ktime_get(), start), 4095);

	expect_completion(b, b->recv_cq, IB_WC_SUCCESS);
	ib_req_notify_cq(b->recv_cq, IB_CQ_NEXT_COMP);
	exchange(b, 0);
	exchange(b, 0);
	expect_interrupts(b, 2);
}

static void srq_reports_limit_and_last_wqe(struct kunit *test)
{
	struct bench *b = test->priv;
	struct ib_srq_init_attr init = {
		.event_handler = on_event, .srq_context = b,
		.attr = { .max_wr = 3, .max_sge = 1 },
	};
	struct ib_srq *srq = keep(b, ib_create_srq(b->pd, &init), destroy_srq);
	struct ib_srq_attr limit = { .srq_limit = 2 };
	struct ib_qp_attr attr = {};
	struct ib_recv_wr wr = {};

	new_pair(b, srq);
	KUNIT_EXPECT_EQ(test, ib_post_recv(b->receiver, &wr, NULL), -EINVAL);
	for (int i = 0; i < 3; i++)
		KUNIT_ASSERT_EQ(test, post_recv(b, 8), 0);
	KUNIT_EXPECT_EQ(test, post_recv(b, 8), -ENOMEM);
	KUNIT_ASSERT_EQ(test, ib_modify_srq(srq, &limit, IB_SRQ_LIMIT), 0);

	for (int i = 0; i < 2; i++) {
		KUNIT_ASSERT_EQ(test, ib_query_srq(srq, &limit), 0);
		KUNIT_EXPECT_EQ(test, limit.srq_limit, 2);
		KUNIT_ASSERT_EQ(test, post_send(b, segment(b, 0, 8), 0), 0);
		expect_completion(b, b->recv_cq, IB_WC_SUCCESS);
	}
	expect_event(b, IB_EVENT_SRQ_LIMIT_REACHED);
	KUNIT_ASSERT_EQ(test, ib_query_srq(srq, &limit), 0);
	KUNIT_EXPECT_EQ(test, limit.srq_limit, 0);

	move(b, b->receiver, &attr, IB_QPS_ERR, 0);
	expect_event(b, IB_EVENT_QP_LAST_WQE_REACHED);
	expect_no_completion(b, b->recv_cq);
}

static struct ib_qp *new_ud_qp(struct bench *b)
{
	struct ib_qp_attr attr = { .port_num = 1, .qkey = QKEY };
	struct ib_qp *qp = new_qp(b, IB_QPT_UD, NULL);

	move(b, qp, &attr, IB_QPS_INIT, IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY);
	move(b, qp, &attr, IB_QPS_RTR, 0);
	move(b, qp, &attr, IB_QPS_RTS, IB_QP_SQ_PSN);
	return qp;
}

static void datagrams_need_their_key(struct kunit *test)
{
	struct bench *b = test->priv;
	struct ib_sge sge = segment(b, 0, 8);
	struct ib_ud_wr wr = {
		.wr = { .opcode = IB_WR_SEND, .send_flags = IB_SEND_SIGNALED,
			.sg_list = &sge, .num_sge = 1 },
		.ah = keep(b, rdma_create_ah(b->pd, &b->address, RDMA_CREATE_AH_SLEEPABLE),
			   destroy_ah),
	};
	struct ib_grh *header = (void *)b->memory + TARGET;
	struct ib_wc wc;

	b->sender = new_ud_qp(b);
	b->receiver = new_ud_qp(b);
	wr.remote_qpn = b->receiver->qp_num;
	KUNIT_ASSERT_EQ(test, post_recv(b, 64), 0);
	for (wr.remote_qkey = QKEY - 1; wr.remote_qkey <= QKEY; wr.remote_qkey++) {
		expect_no_completion(b, b->recv_cq);
		KUNIT_ASSERT_EQ(test, ib_post_send(b->sender, &wr.wr, NULL), 0);
		expect_completion(b, b->send_cq, IB_WC_SUCCESS);
	}
	wc = expect_completion(b, b->recv_cq, IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, wc.byte_len, sizeof(*header) + 8);
	KUNIT_EXPECT_EQ(test, wc.src_qp, b->sender->qp_num);
	KUNIT_EXPECT_TRUE(test, wc.wc_flags & IB_WC_GRH);
	KUNIT_EXPECT_MEMEQ(test, &header->dgid, &b->address.grh.dgid, sizeof(header->dgid));
	KUNIT_EXPECT_MEMEQ(test, header + 1, b->memory, 8);
}

static void xrc_objects_take_no_sends(struct kunit *test)
{
	struct bench *b = test->priv;
	struct ib_xrcd *xrcd = keep(b, ib_alloc_xrcd_user(b->device, NULL, NULL), destroy_xrcd);
	struct ib_srq_init_attr srq_attr = {
		.srq_type = IB_SRQT_XRC, .attr = { .max_wr = 1, .max_sge = 1 },
		.ext = { .cq = b->recv_cq, .xrc.xrcd = xrcd },
	};
	struct ib_qp_init_attr target_attr = { .qp_type = IB_QPT_XRC_TGT, .xrcd = xrcd };
	struct ib_srq *srq = keep(b, ib_create_srq(b->pd, &srq_attr), destroy_srq);

	KUNIT_EXPECT_NE(test, srq->ext.xrc.srq_num, 0);
	b->receiver = keep(b, ib_create_qp(b->pd, &target_attr), destroy_qp);
	b->sender = new_qp(b, IB_QPT_XRC_INI, NULL);
	KUNIT_EXPECT_EQ(test, post_send(b, segment(b, 0, 8), 0), -EINVAL);
	KUNIT_EXPECT_EQ(test, post_recv(b, 8), -EINVAL);
}

static struct kunit_case ib_test_cases[] = {
	KUNIT_CASE(gathers_and_scatters),
	KUNIT_CASE(inline_data_outlives_an_rnr),
	KUNIT_CASE(retries_run_out),
	KUNIT_CASE(checks_local_keys_and_lengths),
	KUNIT_CASE(checks_remote_keys_and_bounds),
	KUNIT_CASE(refuses_a_full_queue_until_polled),
	KUNIT_CASE(flushes_in_error_and_refuses_in_reset),
	KUNIT_CASE(overflows_a_cq),
	KUNIT_CASE(interrupts_once_on_its_vector),
	KUNIT_CASE(moderates_by_count_and_time),
	KUNIT_CASE(srq_reports_limit_and_last_wqe),
	KUNIT_CASE(datagrams_need_their_key),
	KUNIT_CASE(xrc_objects_take_no_sends),
	{}
};

static struct kunit_suite ib_test_suite = {
	.name = "ib_test",
	.init = bench_init,
	.test_cases = ib_test_cases,
};

kunit_test_suite(ib_test_suite);

MODULE_DESCRIPTION("KUnit tests of the loopback RDMA test device");
MODULE_LICENSE("GPL");
