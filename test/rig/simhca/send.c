// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Send queues. A request is carried out, and completes, as it is posted. */
#include "simhca.h"

/* Returns the opcode of the request's completion, or -EINVAL if the QP cannot do it. */
static int completion_opcode(const struct sim_qp *qp, const struct ib_send_wr *wr)
{
	if (wr->opcode == IB_WR_SEND || wr->opcode == IB_WR_SEND_WITH_IMM)
		return IB_WC_SEND;
	if (qp->ibqp.qp_type != IB_QPT_RC)
		return -EINVAL;

	switch (wr->opcode) {
	case IB_WR_SEND_WITH_INV:
		return IB_WC_SEND;
	case IB_WR_RDMA_READ:
		return IB_WC_RDMA_READ;
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
		return IB_WC_RDMA_WRITE;
	case IB_WR_REG_MR:
		return qp->ibqp.uobject ? -EINVAL : IB_WC_REG_MR;
	case IB_WR_LOCAL_INV:
		return IB_WC_LOCAL_INV;
	default:
		return -EINVAL;
	}
}

static struct sim_packet *new_packet(const struct sim_qp *qp, const struct ib_send_wr *wr)
{
	struct sim_packet *packet;
	u64 length = 0;
	int i;

	for (i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	if (length > (qp->ibqp.qp_type == IB_QPT_RC ? SIM_MAX_MESSAGE : SIM_MTU))
		return ERR_PTR(-EINVAL);

	/* The data is at least as long as a MAD, so that other code can safely read it as one. */
	packet = kzalloc(sizeof(*packet) + max_t(u64, length, IB_MGMT_MAD_SIZE), GFP_ATOMIC);
	if (!packet)
		return ERR_PTR(-ENOMEM);
	packet->opcode = wr->opcode;
	packet->immediate = wr->ex.imm_data;
	packet->invalidate = wr->ex.invalidate_rkey;
	packet->length = length;
	packet->sqpn = qp->ibqp.qp_num;
	packet->slid = sim_port_lid(sim_qp_port(qp));
	return packet;
}

static enum ib_wc_status transmit(struct sim_qp *qp, const struct ib_send_wr *wr,
				  struct sim_packet *packet)
{
	if (qp->attr.qp_state == IB_QPS_ERR)
		return IB_WC_WR_FLUSH_ERR;
	if (wr->opcode == IB_WR_REG_MR) {
		sim_fast_register(reg_wr(wr));
		return IB_WC_SUCCESS;
	}
	if (wr->opcode == IB_WR_LOCAL_INV) {
		sim_fast_invalidate(qp, wr->ex.invalidate_rkey);
		return IB_WC_SUCCESS;
	}
	if (!sim_gather(qp, wr->sg_list, wr->num_sge, packet->data))
		return IB_WC_LOC_PROT_ERR;
	if (qp->ibqp.qp_type == IB_QPT_RC)
		return sim_connected_send(qp, wr, packet);
	sim_datagram_send(qp, ud_wr(wr), packet);
	return IB_WC_SUCCESS;
}

static int post_one_send(struct sim_qp *qp, const struct ib_send_wr *wr)
{
	struct ib_wc wc = { .wr_id = wr->wr_id, .qp = &qp->ibqp };
	int opcode = completion_opcode(qp, wr);
	struct sim_packet *packet;

	if (opcode < 0 || qp->attr.qp_state < IB_QPS_RTS)
		return -EINVAL;
	packet = new_packet(qp, wr);
	if (IS_ERR(packet))
		return PTR_ERR(packet);

	wc.opcode = opcode;
	wc.byte_len = packet->length;
	wc.status = transmit(qp, wr, packet);
	kfree(packet);

	if (wc.status != IB_WC_SUCCESS || qp->signal_all || (wr->send_flags & IB_SEND_SIGNALED))
		sim_cq_add(qp->ibqp.send_cq, &wc);
	if (wc.status != IB_WC_SUCCESS && qp->ibqp.qp_type == IB_QPT_RC) {
		qp->attr.qp_state = IB_QPS_ERR;
		sim_flush_receives(qp);
	}
	return 0;
}

static int sim_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
			 const struct ib_send_wr **bad_wr)
{
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&sim_lock, flags);
	for (; wr && !err; wr = wr->next) {
		err = post_one_send(to_qp(ibqp), wr);
		if (err)
			*bad_wr = wr;
	}
	spin_unlock_irqrestore(&sim_lock, flags);
	return err;
}

const struct ib_device_ops sim_send_ops = {
	.post_send = sim_post_send,
};
