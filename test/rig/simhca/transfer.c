// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Work requests: posting them, and completing them. */
#include "simhca.h"

struct sim_buffer {
	struct list_head link;
	u64 wr_id;
	int sge_count;
	struct ib_sge sge[];
};

/* Puts a packet into the QP's oldest buffer. With none, the packet is lost. */
void sim_receive(struct sim_qp *qp, const struct sim_packet *packet, int pkey_index)
{
	const u8 *bytes = packet->data;
	struct sim_buffer *buffer;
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

	buffer = list_first_entry_or_null(&qp->receives, struct sim_buffer, link);
	if (!buffer)
		return;

	/* A datagram's buffer starts with room for the GRH, sent or not. */
	if (qp->ibqp.qp_type != IB_QPT_RC) {
		bytes = (const u8 *)&packet->grh;
		wc.byte_len += sizeof(packet->grh);
	}
	wc.wr_id = buffer->wr_id;
	if (!sim_scatter(qp, buffer->sge, buffer->sge_count, bytes, wc.byte_len))
		wc.status = IB_WC_LOC_LEN_ERR;
	list_del(&buffer->link);
	kfree(buffer);
	sim_cq_add(qp->ibqp.recv_cq, &wc);
}

/* Drops the QP's buffers. In the error state each of them completes. */
void sim_flush_receives(struct sim_qp *qp)
{
	struct sim_buffer *buffer, *next;

	list_for_each_entry_safe(buffer, next, &qp->receives, link) {
		struct ib_wc wc = {
			.wr_id = buffer->wr_id,
			.status = IB_WC_WR_FLUSH_ERR,
			.opcode = IB_WC_RECV,
			.qp = &qp->ibqp,
		};

		if (qp->attr.qp_state == IB_QPS_ERR)
			sim_cq_add(qp->ibqp.recv_cq, &wc);
		list_del(&buffer->link);
		kfree(buffer);
	}
}

static int post_one_receive(struct sim_qp *qp, const struct ib_recv_wr *wr)
{
	struct sim_buffer *buffer = kmalloc(struct_size(buffer, sge, wr->num_sge), GFP_ATOMIC);
	struct sim_packet *waiting;

	if (!buffer)
		return -ENOMEM;
	buffer->wr_id = wr->wr_id;
	buffer->sge_count = wr->num_sge;
	memcpy(buffer->sge, wr->sg_list, flex_array_size(buffer, sge, wr->num_sge));
	list_add_tail(&buffer->link, &qp->receives);

	waiting = list_first_entry_or_null(&qp->backlog, struct sim_packet, link);
	if (qp->attr.qp_state == IB_QPS_ERR) {
		sim_flush_receives(qp);
	} else if (waiting) {
		list_del(&waiting->link);
		sim_receive(qp, waiting, qp->attr.pkey_index);
		kfree(waiting);
	}
	return 0;
}

/* Returns the opcode of the request's completion, or -EINVAL if the QP cannot do it. */
static int completion_opcode(const struct sim_qp *qp, const struct ib_send_wr *wr)
{
	bool connected = qp->ibqp.qp_type == IB_QPT_RC;

	if (wr->opcode == IB_WR_SEND)
		return IB_WC_SEND;
	if (connected && wr->opcode == IB_WR_RDMA_READ)
		return IB_WC_RDMA_READ;
	if (connected && wr->opcode == IB_WR_RDMA_WRITE)
		return IB_WC_RDMA_WRITE;
	return -EINVAL;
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

	/* There is always room to read the data as a management packet. */
	packet = kzalloc(sizeof(*packet) + max_t(u64, length, IB_MGMT_MAD_SIZE), GFP_ATOMIC);
	if (!packet)
		return ERR_PTR(-ENOMEM);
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

static int sim_post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad_wr)
{
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&sim_lock, flags);
	for (; wr && !err; wr = wr->next) {
		err = post_one_receive(to_qp(ibqp), wr);
		if (err)
			*bad_wr = wr;
	}
	spin_unlock_irqrestore(&sim_lock, flags);
	return err;
}

const struct ib_device_ops sim_transfer_ops = {
	.post_send = sim_post_send,
	.post_recv = sim_post_recv,
};
