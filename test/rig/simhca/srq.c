// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Shared receive queues. They cannot be resized, or armed with a limit. */
#include "simhca.h"

static int sim_create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init,
			  struct ib_udata *udata)
{
	if (init->srq_type != IB_SRQT_BASIC)
		return -EOPNOTSUPP;
	INIT_LIST_HEAD(&to_srq(ibsrq)->receives);
	return 0;
}

/* No QP uses the queue by now, so this needs no lock. */
static int sim_destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata)
{
	sim_free_buffers(&to_srq(ibsrq)->receives);
	return 0;
}

static int sim_post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
			     const struct ib_recv_wr **bad_wr)
{
	unsigned long flags;
	struct sim_qp *qp;
	int err = 0;

	spin_lock_irqsave(&sim_lock, flags);
	for (; wr && !err; wr = wr->next) {
		err = sim_add_buffer(&to_srq(ibsrq)->receives, wr);
		if (err)
			*bad_wr = wr;
	}
	list_for_each_entry(qp, &to_hca(ibsrq->device)->qps, link)
		if (qp->ibqp.srq == ibsrq)
			sim_receive_backlog(qp);
	spin_unlock_irqrestore(&sim_lock, flags);
	return err;
}

/*
 * Tells the owner of a QP in the error state that the QP takes no more buffers.
 * The caller must not hold sim_lock, because the handler may post requests.
 */
void sim_srq_last_buffer_taken(struct ib_qp *ibqp)
{
	struct ib_event event = {
		.device = ibqp->device,
		.event = IB_EVENT_QP_LAST_WQE_REACHED,
		.element.qp = ibqp,
	};

	if (ibqp->srq && ibqp->event_handler)
		ibqp->event_handler(&event, ibqp->qp_context);
}

const struct ib_device_ops sim_srq_ops = {
	.create_srq = sim_create_srq,
	.destroy_srq = sim_destroy_srq,
	.post_srq_recv = sim_post_srq_recv,
	INIT_RDMA_OBJ_SIZE(ib_srq, sim_srq, ibsrq),
};
