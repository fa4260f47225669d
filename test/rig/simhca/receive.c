// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Receive queues: posting buffers, filling them, and flushing them. */
#include "simhca.h"

struct sim_buffer {
	struct list_head link;
	u64 wr_id;
	int sge_count;
	struct ib_sge sge[];
};

int sim_add_buffer(struct list_head *buffers, const struct ib_recv_wr *wr)
{
	struct sim_buffer *buffer = kmalloc(struct_size(buffer, sge, wr->num_sge), GFP_ATOMIC);

	if (!buffer)
		return -ENOMEM;
	buffer->wr_id = wr->wr_id;
	buffer->sge_count = wr->num_sge;
	memcpy(buffer->sge, wr->sg_list, flex_array_size(buffer, sge, wr->num_sge));
	list_add_tail(&buffer->link, buffers);
	return 0;
}

void sim_free_buffers(struct list_head *buffers)
{
	struct sim_buffer *buffer, *next;

	list_for_each_entry_safe(buffer, next, buffers, link)
		kfree(buffer);
	INIT_LIST_HEAD(buffers);
}

static void fill(const struct sim_qp *qp, const struct sim_buffer *buffer,
		 const struct sim_packet *packet, struct ib_wc *wc)
{
	const u8 *bytes = packet->data;

	/* A datagram's buffer starts with room for a GRH, even if the packet has none. */
	if (qp->ibqp.qp_type != IB_QPT_RC) {
		bytes = (const u8 *)&packet->grh;
		wc->byte_len += sizeof(packet->grh);
	}
	if (!sim_scatter(qp, buffer->sge, buffer->sge_count, bytes, wc->byte_len))
		wc->status = IB_WC_LOC_LEN_ERR;
}

/* Completes the QP's oldest buffer with a packet. Returns false if it has none. */
bool sim_receive(struct sim_qp *qp, const struct sim_packet *packet, int pkey_index)
{
	struct list_head *buffers = qp->ibqp.srq ? &to_srq(qp->ibqp.srq)->receives : &qp->receives;
	struct sim_buffer *buffer = list_first_entry_or_null(buffers, struct sim_buffer, link);
	struct ib_wc wc = {
		.opcode = IB_WC_RECV,
		.qp = &qp->ibqp,
		.byte_len = packet->length,
		.src_qp = packet->sqpn,
		.slid = packet->slid,
		.sl = packet->sl,
		.pkey_index = pkey_index,
		.port_num = qp->attr.port_num,
		.wc_flags = packet->has_grh ? IB_WC_GRH : 0,
	};

	if (!buffer)
		return false;
	wc.wr_id = buffer->wr_id;

	if (packet->opcode == IB_WR_SEND_WITH_INV) {
		sim_fast_invalidate(qp, packet->invalidate);
		wc.wc_flags |= IB_WC_WITH_INVALIDATE;
		wc.ex.invalidate_rkey = packet->invalidate;
	} else if (packet->opcode != IB_WR_SEND) {
		wc.wc_flags |= IB_WC_WITH_IMM;
		wc.ex.imm_data = packet->immediate;
	}
	if (packet->opcode == IB_WR_RDMA_WRITE_WITH_IMM)
		wc.opcode = IB_WC_RECV_RDMA_WITH_IMM;	/* its data is in place already */
	else
		fill(qp, buffer, packet, &wc);

	list_del(&buffer->link);
	kfree(buffer);
	sim_cq_add(qp->ibqp.recv_cq, &wc);
	return true;
}

/* Receives the packets that have waited, as far as there are buffers now. */
void sim_receive_backlog(struct sim_qp *qp)
{
	struct sim_packet *packet, *next;

	list_for_each_entry_safe(packet, next, &qp->backlog, link) {
		bool received;

		if (!sim_qp_can_receive(qp))
			return;
		received = sim_receive(qp, packet, qp->attr.pkey_index);
		if (!received)
			return;
		list_del(&packet->link);
		kfree(packet);
	}
}

/* Drops the QP's own buffers. In the error state each of them completes. */
void sim_flush_receives(struct sim_qp *qp)
{
	struct ib_wc wc = { .status = IB_WC_WR_FLUSH_ERR, .opcode = IB_WC_RECV, .qp = &qp->ibqp };
	struct sim_buffer *buffer;

	if (qp->attr.qp_state == IB_QPS_ERR) {
		list_for_each_entry(buffer, &qp->receives, link) {
			wc.wr_id = buffer->wr_id;
			sim_cq_add(qp->ibqp.recv_cq, &wc);
		}
	}
	sim_free_buffers(&qp->receives);
}

static int sim_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad_wr)
{
	struct sim_qp *qp = to_qp(ibqp);
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&sim_lock, flags);
	for (; wr && !err; wr = wr->next) {
		err = ibqp->srq ? -EINVAL : sim_add_buffer(&qp->receives, wr);
		if (err)
			*bad_wr = wr;
	}
	if (qp->attr.qp_state == IB_QPS_ERR)
		sim_flush_receives(qp);
	sim_receive_backlog(qp);
	spin_unlock_irqrestore(&sim_lock, flags);
	return err;
}

const struct ib_device_ops sim_receive_ops = {
	.post_recv = sim_post_recv,
};
