// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The trap by which a switch tells the SM that a link has changed (IBA 14.2.5.1). */
#include "simhca.h"

#define TRAP_LINK_CHANGE	128

static void fill_trap(struct ib_smp *smp, u16 switch_lid)
{
	struct ib_mad_notice_attr *notice = (struct ib_mad_notice_attr *)smp->data;
	static u64 last_tid;

	smp->base_version = IB_MGMT_BASE_VERSION;
	smp->mgmt_class = IB_MGMT_CLASS_SUBN_LID_ROUTED;
	smp->class_version = 1;
	smp->method = IB_MGMT_METHOD_TRAP;
	smp->attr_id = IB_SMP_ATTR_NOTICE;
	last_tid++;
	smp->tid = cpu_to_be64(last_tid);

	notice->generic_type = IB_NOTICE_TYPE_URGENT;
	notice->prod_type_lsb = IB_NOTICE_PROD_SWITCH;
	notice->trap_num = cpu_to_be16(TRAP_LINK_CHANGE);
	notice->issuer_lid = cpu_to_be16(switch_lid);
	/* This trap's only detail is the switch's LID. */
	memcpy(notice->details.raw_data.details, &notice->issuer_lid, sizeof(notice->issuer_lid));
}

/* The trap is sent once, so the SM's request to stop repeating it needs no handling. */
void sim_trap_link_change(struct sim_node *sw)
{
	u16 sm_lid = be16_to_cpu(sw->ports[0].info.sm_lid);
	struct sim_packet *packet;
	u8 out;

	if (!sim_traps || !sm_lid || sm_lid >= SIM_UNICAST_LIDS)
		return;
	out = sw->unicast_table[sm_lid];
	if (out > sw->port_count || !sw->ports[out].peer)
		return;

	packet = kzalloc(sizeof(*packet) + sizeof(struct ib_smp), GFP_ATOMIC);
	if (!packet)
		return;
	packet->slid = sim_port_lid(&sw->ports[0]);
	packet->dlid = sm_lid;
	packet->length = sizeof(struct ib_smp);
	fill_trap((struct ib_smp *)packet->data, packet->slid);
	sim_datagram_deliver(sw->ports[out].peer, packet);
	kfree(packet);
}
