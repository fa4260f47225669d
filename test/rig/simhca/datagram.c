// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Unreliable datagrams: UD queue pairs, and the two management queue pairs, SMI and GSI. */
#include <rdma/ib_sa.h>

#include "simhca.h"

#define QKEY_USE_OWN		BIT(31)
#define GRH_VERSION		(6 << 28)
#define GRH_NEXT_HEADER_BTH	0x1b
#define TRANSPORT_OVERHEAD	24	/* BTH, DETH and invariant CRC */

static bool is_addressed(const struct sim_qp *qp, const struct sim_packet *packet)
{
	if (packet->dqpn == IB_MULTICAST_QPN)
		return packet->has_grh && sim_qp_in_group(qp, &packet->grh.dgid);
	return packet->dqpn == qp->ibqp.qp_num;
}

/* Returns the index of the P_Key by which the QP accepts the packet, or -1 if it does not. */
static int admit(const struct sim_qp *qp, const struct sim_packet *packet)
{
	const struct sim_port *port = sim_qp_port(qp);
	int index = qp->attr.pkey_index;

	if (packet->dqpn == SIM_SMI_QPN)
		return index;
	if (packet->qkey != qp->attr.qkey)
		return -1;
	if (packet->dqpn != SIM_GSI_QPN)
		return sim_pkeys_match(sim_port_pkey(port, index), packet->pkey) ? index : -1;

	/* The GSI belongs to all of its port's partitions. */
	for (index = 0; index < SIM_PKEYS; index++)
		if (sim_pkeys_match(sim_port_pkey(port, index), packet->pkey))
			return index;
	return -1;
}

void sim_datagram_deliver(struct sim_port *port, const struct sim_packet *packet)
{
	struct sim_qp *qp;
	int pkey_index;

	if (packet->dqpn != SIM_SMI_QPN && sim_port_state(port) < IB_PORT_ARMED)
		return;

	list_for_each_entry(qp, &port->node->qps, link) {
		if (qp->ibqp.qp_type == IB_QPT_RC || qp->attr.port_num != port->num)
			continue;
		if (!sim_qp_can_receive(qp) || !is_addressed(qp, packet))
			continue;
		pkey_index = admit(qp, packet);
		if (pkey_index >= 0)
			sim_receive(qp, packet, pkey_index);
	}
}

/* An SMP passes through a port in any state. A switch answers no other packet. */
static void send_management(struct sim_port *from, struct sim_packet *packet)
{
	struct ib_smp *smp = (struct ib_smp *)packet->data;
	bool directed = smp->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE;
	struct sim_port *to;

	to = directed ? sim_route_directed(from, smp) : sim_route_by_lid(from, packet->dlid);
	if (!to)
		return;
	if (directed)
		packet->slid = SIM_PERMISSIVE_LID;

	if (!sim_answers_smps_itself(to)) {
		sim_datagram_deliver(to, packet);
	} else if (sim_sma_handles(smp)) {
		sim_sma_answer(sim_is_switch(to->node) ? from->peer : to, smp);
		if (!directed)
			packet->slid = packet->dlid;
		sim_datagram_deliver(from, packet);
	}
}

/* A GRH must have the port's GID. On the SM's port, the SA's well-known GID will do too. */
static bool accepts_grh(const struct sim_port *port, const union ib_gid *dgid)
{
	bool has_sm = be32_to_cpu(port->info.cap_mask) & IB_PORT_SM;

	if (dgid->global.subnet_prefix != port->info.gid_prefix)
		return false;
	return dgid->global.interface_id == port->guid ||
	       (has_sm && dgid->global.interface_id == cpu_to_be64(IB_SA_WELL_KNOWN_GUID));
}

static bool asks_for_node_record(const struct sim_packet *packet)
{
	const struct ib_mad_hdr *mad = (const struct ib_mad_hdr *)packet->data;

	return packet->dqpn == SIM_GSI_QPN && mad->mgmt_class == IB_MGMT_CLASS_SUBN_ADM &&
	       mad->method == IB_MGMT_METHOD_GET && be16_to_cpu(mad->attr_id) == IB_SA_ATTR_NODE_REC;
}

static void send_data(struct sim_port *from, struct sim_packet *packet)
{
	struct sim_port *to;

	if (sim_port_state(from) != IB_PORT_ACTIVE)
		return;
	if (sim_drop_node_queries && asks_for_node_record(packet))
		return;
	if (packet->dlid >= SIM_MULTICAST_LID_BASE) {
		sim_route_multicast(from, packet);
		return;
	}
	to = sim_route_by_lid(from, packet->dlid);
	if (!to || sim_is_switch(to->node))
		return;
	if (!packet->has_grh || accepts_grh(to, &packet->grh.dgid))
		sim_datagram_deliver(to, packet);
}

static void add_grh(struct sim_packet *packet, const struct sim_port *from,
		    const struct ib_global_route *route)
{
	packet->has_grh = true;
	packet->grh = (struct ib_grh) {
		.version_tclass_flow = cpu_to_be32(GRH_VERSION),
		.paylen = cpu_to_be16(packet->length + TRANSPORT_OVERHEAD),
		.next_hdr = GRH_NEXT_HEADER_BTH,
		.hop_limit = route->hop_limit,
		.sgid.global = { from->info.gid_prefix, from->guid },
		.dgid = route->dgid,
	};
}

void sim_datagram_send(struct sim_qp *qp, const struct ib_ud_wr *wr, struct sim_packet *packet)
{
	const struct rdma_ah_attr *address = &to_ah(wr->ah)->attr;
	struct sim_port *from = sim_qp_port(qp);
	bool gsi = packet->sqpn == SIM_GSI_QPN;

	packet->dlid = rdma_ah_get_dlid(address);
	packet->sl = address->sl;
	packet->dqpn = wr->remote_qpn & IB_QPN_MASK;
	packet->qkey = wr->remote_qkey & QKEY_USE_OWN ? qp->attr.qkey : wr->remote_qkey;
	packet->pkey = sim_port_pkey(from, gsi ? wr->pkey_index : qp->attr.pkey_index);
	if (address->ah_flags & IB_AH_GRH)
		add_grh(packet, from, &address->grh);

	if (packet->sqpn == SIM_SMI_QPN)
		send_management(from, packet);
	else
		send_data(from, packet);
}
