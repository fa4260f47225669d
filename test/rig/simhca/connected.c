// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Reliable connections. Nothing is sent twice: a packet that cannot arrive fails at once. */
#include "simhca.h"

/* Returns the port that the QP's address leads to, or NULL. */
static struct sim_port *remote_port(const struct sim_qp *qp)
{
	const struct rdma_ah_attr *address = &qp->attr.ah_attr;
	struct sim_port *from = sim_qp_port(qp), *to;

	if (sim_port_state(from) != IB_PORT_ACTIVE)
		return NULL;
	to = sim_route_by_lid(from, rdma_ah_get_dlid(address));
	if (!to || sim_is_switch(to->node))
		return NULL;
	if ((address->ah_flags & IB_AH_GRH) && address->grh.dgid.global.interface_id != to->guid)
		return NULL;
	return to;
}

/* Reports whether a QP's destination is the other QP. */
static bool points_at(const struct sim_qp *qp, const struct sim_qp *other)
{
	return qp->attr.dest_qp_num == other->ibqp.qp_num && remote_port(qp) == sim_qp_port(other);
}

static u16 pkey_of(const struct sim_qp *qp)
{
	return sim_port_pkey(sim_qp_port(qp), qp->attr.pkey_index);
}

/* Returns the QP at the other end, if it would accept a packet and its answer would return. */
static struct sim_qp *remote_qp(const struct sim_qp *qp)
{
	struct sim_port *to = remote_port(qp);
	struct sim_qp *other;

	if (!to)
		return NULL;
	list_for_each_entry(other, &to->node->qps, link) {
		if (other->ibqp.qp_type != IB_QPT_RC || !sim_qp_can_receive(other))
			continue;
		if (!points_at(qp, other) || !points_at(other, qp))
			continue;
		if (sim_pkeys_match(pkey_of(qp), pkey_of(other)))
			return other;
	}
	return NULL;
}

/* If the receiver has no buffer, a real sender tries again. Here the packet waits in a backlog. */
static enum ib_wc_status send_message(struct sim_qp *to, const struct sim_packet *packet)
{
	struct sim_packet *copy;

	if (sim_receive(to, packet, to->attr.pkey_index))
		return IB_WC_SUCCESS;
	copy = kmemdup(packet, struct_size(packet, data, packet->length), GFP_ATOMIC);
	if (!copy)
		return IB_WC_RNR_RETRY_EXC_ERR;
	list_add_tail(&copy->link, &to->backlog);
	return IB_WC_SUCCESS;
}

static bool copy_remote(struct sim_qp *to, const struct ib_send_wr *wr, struct sim_packet *packet,
			int access)
{
	struct ib_sge range = { rdma_wr(wr)->remote_addr, packet->length, rdma_wr(wr)->rkey };

	return sim_copy(to, range, packet->data, access);
}

enum ib_wc_status sim_connected_send(struct sim_qp *qp, const struct ib_send_wr *wr,
				     struct sim_packet *packet)
{
	struct sim_qp *to = remote_qp(qp);

	if (!to)
		return IB_WC_RETRY_EXC_ERR;
	atomic64_add(packet->length, &sim_qp_port(qp)->connected_bytes);
	atomic64_add(packet->length, &sim_qp_port(to)->connected_bytes);

	switch (wr->opcode) {
	case IB_WR_RDMA_READ:
		if (!copy_remote(to, wr, packet, IB_ACCESS_REMOTE_READ))
			return IB_WC_REM_ACCESS_ERR;
		if (!sim_scatter(qp, wr->sg_list, wr->num_sge, packet->data, packet->length))
			return IB_WC_LOC_PROT_ERR;
		return IB_WC_SUCCESS;
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
		if (!copy_remote(to, wr, packet, IB_ACCESS_REMOTE_WRITE))
			return IB_WC_REM_ACCESS_ERR;
		return wr->opcode == IB_WR_RDMA_WRITE ? IB_WC_SUCCESS : send_message(to, packet);
	default:
		return send_message(to, packet);
	}
}
