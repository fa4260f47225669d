// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Completion queues. They grow as needed, and so never overrun. */
#include "simhca.h"

/* The type of create_cq's last argument changed in Linux 6.11. */
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 11, 0)
#define create_cq_caller uverbs_attr_bundle
#else
#define create_cq_caller ib_udata
#endif

struct sim_completion {
	struct list_head link;
	struct ib_wc wc;
};

static void drop(struct sim_completion *completion)
{
	list_del(&completion->link);
	kfree(completion);
}

void sim_cq_add(struct ib_cq *ibcq, const struct ib_wc *wc)
{
	struct sim_completion *completion = kmalloc(sizeof(*completion), GFP_ATOMIC);
	struct sim_cq *cq = to_cq(ibcq);

	if (WARN_ON(!completion))
		return;
	completion->wc = *wc;
	list_add_tail(&completion->link, &cq->completions);
	if (cq->armed) {
		cq->armed = false;
		tasklet_schedule(&cq->notify);
	}
}

void sim_cq_forget_qp(struct ib_cq *ibcq, const struct ib_qp *ibqp)
{
	struct sim_completion *completion, *next;

	list_for_each_entry_safe(completion, next, &to_cq(ibcq)->completions, link)
		if (completion->wc.qp == ibqp)
			drop(completion);
}

/* Runs outside sim_lock, because handlers poll and post. */
static void notify(struct tasklet_struct *tasklet)
{
	struct sim_cq *cq = from_tasklet(cq, tasklet, notify);

	if (cq->ibcq.comp_handler)
		cq->ibcq.comp_handler(&cq->ibcq, cq->ibcq.cq_context);
}

static int sim_create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *attr,
			 struct create_cq_caller *caller)
{
	struct sim_cq *cq = to_cq(ibcq);

	ibcq->cqe = attr->cqe;
	INIT_LIST_HEAD(&cq->completions);
	tasklet_setup(&cq->notify, notify);
	return 0;
}

/* The queue is empty by now, because destroying a QP removes its completions. */
static int sim_destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	tasklet_kill(&to_cq(ibcq)->notify);
	return 0;
}

static int sim_poll_cq(struct ib_cq *ibcq, int wanted, struct ib_wc *wc)
{
	struct sim_completion *completion, *next;
	unsigned long flags;
	int count = 0;

	spin_lock_irqsave(&sim_lock, flags);
	list_for_each_entry_safe(completion, next, &to_cq(ibcq)->completions, link) {
		if (count == wanted)
			break;
		wc[count++] = completion->wc;
		drop(completion);
	}
	spin_unlock_irqrestore(&sim_lock, flags);
	return count;
}

static int sim_req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags notify_flags)
{
	struct sim_cq *cq = to_cq(ibcq);
	unsigned long flags;
	bool missed;

	spin_lock_irqsave(&sim_lock, flags);
	cq->armed = true;
	missed = !list_empty(&cq->completions);
	spin_unlock_irqrestore(&sim_lock, flags);
	return missed && (notify_flags & IB_CQ_REPORT_MISSED_EVENTS);
}

const struct ib_device_ops sim_cq_ops = {
	.create_cq = sim_create_cq,
	.destroy_cq = sim_destroy_cq,
	.poll_cq = sim_poll_cq,
	.req_notify_cq = sim_req_notify_cq,
	INIT_RDMA_OBJ_SIZE(ib_cq, sim_cq, ibcq),
};
