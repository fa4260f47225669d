// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Forwarding: where a packet ends up, by the tables that the SM has written. */
#include "simhca.h"

/* The low bits of an IPoIB broadcast group's MGID (RFC 4391, section 4). */
#define IPOIB_BROADCAST_ID	cpu_to_be64(0xffffffff)

/* Returns the port that has the LID, or NULL if the packet is lost. */
struct sim_port *sim_route_by_lid(struct sim_port *from, u16 dlid)
{
	struct sim_node *sw;
	struct sim_port *to;
	u8 out;

	if (dlid == sim_port_lid(from))
		return from;
	if (!from->peer || dlid >= SIM_UNICAST_LIDS)
		return NULL;

	sw = from->peer->node;
	out = sw->unicast_table[dlid];
	if (out > sw->port_count)
		return NULL;
	/* Port 0 is the switch itself. */
	to = out ? sw->ports[out].peer : &sw->ports[0];
	if (!to || sim_port_lid(to) != dlid)
		return NULL;
	return to;
}

/* Walks a directed route, out or back, and returns the port by which it arrives, or NULL. */
struct sim_port *sim_route_directed(struct sim_port *from, struct ib_smp *smp)
{
	bool returning = ib_get_smp_direction(smp);
	struct sim_port *port = from;
	int hop;

	if (smp->hop_cnt >= IB_SMP_MAX_PATH_HOPS)
		return NULL;

	for (hop = 1; hop <= smp->hop_cnt; hop++) {
		u8 out = returning ? smp->return_path[smp->hop_cnt + 1 - hop] :
				     smp->initial_path[hop];

		if (hop > 1 && !sim_is_switch(port->node))
			return NULL;
		if (!out || out > port->node->port_count)
			return NULL;
		port = port->node->ports[out].peer;
		if (!port)
			return NULL;
		if (!returning)
			smp->return_path[hop] = port->num;
	}

	/*
	 * The kernel checks hop_ptr. It sees an answer at the route's origin, and a request at its end.
	 * A request that this module answers reaches the kernel only as that answer.
	 */
	if (returning || sim_answers_smps_itself(port))
		smp->hop_ptr = 1;
	else
		smp->hop_ptr = smp->hop_cnt;
	return port;
}

void sim_route_multicast(struct sim_port *from, struct sim_packet *packet)
{
	unsigned int group = packet->dlid - SIM_MULTICAST_LID_BASE;
	struct sim_node *sw = from->peer->node;
	u16 members;
	int num;

	sim_datagram_deliver(from, packet);	/* an HCA loops its own multicast back */

	if (group >= SIM_MULTICAST_LIDS)
		return;
	if (sim_broadcast_only && packet->grh.dgid.global.interface_id != IPOIB_BROADCAST_ID)
		return;

	members = be16_to_cpu(sw->multicast_table[group]);
	for (num = 1; num <= sw->port_count; num++) {
		struct sim_port *to = sw->ports[num].peer;

		if ((members & BIT(num)) && to && to != from)
			sim_datagram_deliver(to, packet);
	}
}
