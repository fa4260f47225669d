// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A port's state, its cable, and the events that their changes raise. */
#include "simhca.h"

#define DEFAULT_GID_PREFIX	0xfe80000000000000ULL
#define ALL_WIDTHS		(IB_WIDTH_1X | IB_WIDTH_4X)
#define ALL_SPEEDS		(IB_SPEED_SDR | IB_SPEED_DDR | IB_SPEED_QDR)
#define RESPONSE_TIME		16	/* 4.096 us << 16, about 270 ms */
#define PKEY_FULL_MEMBER	BIT(15)
#define PKEY_PARTITION		GENMASK(14, 0)

void sim_port_event(struct sim_port *port, enum ib_event_type type)
{
	struct ib_event event = {
		.device = port->node->ibdev,
		.event = type,
		.element.port_num = port->num,
	};

	if (event.device)
		ib_dispatch_event(&event);
}

static void set_state(struct sim_port *port, enum ib_port_state state)
{
	bool was_active = sim_port_state(port) == IB_PORT_ACTIVE;
	bool active = state == IB_PORT_ACTIVE;

	port->info.linkspeed_portstate = FIELD_PREP(PORT_INFO_SPEEDS, ALL_SPEEDS) |
					 FIELD_PREP(PORT_INFO_STATE, state);
	if (active != was_active)
		sim_port_event(port, active ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR);
}

static void set_link(struct sim_port *port, bool up)
{
	u8 phys_state = up ? IB_PORT_PHYS_STATE_LINK_UP : IB_PORT_PHYS_STATE_POLLING;

	port->info.portphysstate_linkdown =
		FIELD_PREP(PORT_INFO_PHYS_STATE, phys_state) |
		FIELD_PREP(PORT_INFO_DOWN_DEFAULT, IB_PORT_PHYS_STATE_POLLING);
	set_state(port, up ? IB_PORT_INIT : IB_PORT_DOWN);
	/* The SM finds this bit in its next sweep, which a trap brings forward. */
	port->node->switch_info.lifetime_state |= SWITCH_INFO_STATE_CHANGED;
}

void sim_port_plug(struct sim_port *port, struct sim_port *peer)
{
	port->peer = peer;
	peer->peer = port;
	set_link(port, true);
	set_link(peer, true);
	sim_trap_link_change(peer->node);
}

void sim_port_unplug(struct sim_port *port)
{
	struct sim_port *peer = port->peer;

	if (!peer)
		return;
	if (port->link_downed < U8_MAX)
		port->link_downed++;
	set_link(port, false);
	set_link(peer, false);
	peer->peer = NULL;
	port->peer = NULL;
	sim_trap_link_change(peer->node);
}

void sim_port_init(struct sim_node *node, int num)
{
	struct sim_port *port = &node->ports[num];

	port->node = node;
	port->num = num;
	port->guid = cpu_to_be64(be64_to_cpu(node->guid) + num);
	init_waitqueue_head(&port->query_waiters);
	port->pkeys[0] = cpu_to_be16(IB_DEFAULT_PKEY_FULL);
	port->info = (struct ib_port_info) {
		.gid_prefix = cpu_to_be64(DEFAULT_GID_PREFIX),
		.cap_mask = cpu_to_be32(IB_PORT_SYS_IMAGE_GUID_SUP | IB_PORT_CLIENT_REG_SUP),
		.link_width_enabled = ALL_WIDTHS,
		.link_width_supported = ALL_WIDTHS,
		.link_width_active = IB_WIDTH_4X,
		.linkspeedactive_enabled = FIELD_PREP(PORT_INFO_SPEED_ACTIVE, IB_SPEED_QDR) |
					   FIELD_PREP(PORT_INFO_SPEED_ENABLED, ALL_SPEEDS),
		.neighbormtu_mastersmsl = FIELD_PREP(PORT_INFO_MTU, IB_MTU_4096),
		.inittypereply_mtucap = IB_MTU_4096,
		.vlcap_inittype = FIELD_PREP(PORT_INFO_VLS, 1),
		.operationalvl_pei_peo_fpi_fpo = FIELD_PREP(PORT_INFO_VLS, 1),
		.guid_cap = 1,
		.resv_resptimevalue = RESPONSE_TIME,
	};

	/* A management port needs neither a cable nor the SM. */
	set_link(port, num == 0);
	if (num == 0)
		set_state(port, IB_PORT_ACTIVE);
}

/* Applies the SM's Set of PortInfo. */
void sim_port_configure(struct sim_port *port, const struct ib_port_info *wanted)
{
	enum ib_port_state state = FIELD_GET(PORT_INFO_STATE, wanted->linkspeed_portstate);
	struct ib_port_info *info = &port->info;
	const struct ib_port_info old = *info;

	info->gid_prefix = wanted->gid_prefix;
	info->lid = wanted->lid;
	info->sm_lid = wanted->sm_lid;
	info->mkeyprot_resv_lmc = wanted->mkeyprot_resv_lmc;
	info->neighbormtu_mastersmsl = wanted->neighbormtu_mastersmsl;
	info->vlstallcnt_hoqlife = wanted->vlstallcnt_hoqlife;
	info->localphyerrors_overrunerrors = wanted->localphyerrors_overrunerrors;
	info->clientrereg_resv_subnetto = wanted->clientrereg_resv_subnetto & PORT_INFO_TIMEOUT;

	if (info->gid_prefix != old.gid_prefix)
		sim_port_event(port, IB_EVENT_GID_CHANGE);
	if (info->lid != old.lid)
		sim_port_event(port, IB_EVENT_LID_CHANGE);
	if (info->sm_lid != old.sm_lid)
		sim_port_event(port, IB_EVENT_SM_CHANGE);
	if (wanted->clientrereg_resv_subnetto & PORT_INFO_REREGISTER)
		sim_port_event(port, IB_EVENT_CLIENT_REREGISTER);

	if (!port->peer)
		return;
	if (state == IB_PORT_DOWN)
		sim_port_plug(port, port->peer);	/* the link trains again at once */
	else if (state > IB_PORT_INIT)
		set_state(port, state);
}

/* Two P_Keys match if they name one partition and either is a full member. */
bool sim_pkeys_match(u16 a, u16 b)
{
	u16 partition = a & PKEY_PARTITION;

	if (!partition || partition != (b & PKEY_PARTITION))
		return false;
	return (a | b) & PKEY_FULL_MEMBER;
}
