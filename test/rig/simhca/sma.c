// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The subnet management agent of every node: what the SM reads and sets (IBA 14.2.5). */
#include <rdma/ib_pma.h>

#include "simhca.h"

#define STATUS_OK		0
#define STATUS_UNSUPPORTED	IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB
#define STATUS_BAD_VALUE	IB_MGMT_MAD_STATUS_INVALID_ATTRIB_VALUE

/* Parts of the attribute modifier. */
#define MODIFIER_PORT		GENMASK(7, 0)
#define MODIFIER_PKEY_BLOCK	GENMASK(15, 0)
#define MODIFIER_MLID_BLOCK	GENMASK(8, 0)
#define MODIFIER_PORT_POSITION	GENMASK(31, 28)

static bool is_set(const struct ib_smp *smp)
{
	return smp->method == IB_MGMT_METHOD_SET;
}

static u32 modifier(const struct ib_smp *smp)
{
	return be32_to_cpu(smp->attr_mod);
}

/* Returns the port that an SMP is about: on an HCA the port that it came in by, on a switch port 0. */
static struct sim_port *own_port(struct sim_port *in)
{
	return sim_is_switch(in->node) ? &in->node->ports[0] : in;
}

/* Gets or sets one block of a table. */
static u16 table_block(struct ib_smp *smp, void *table, size_t size, u32 block)
{
	if (block >= size / IB_SMP_DATA_SIZE)
		return STATUS_BAD_VALUE;

	table += block * IB_SMP_DATA_SIZE;
	if (is_set(smp))
		memcpy(table, smp->data, IB_SMP_DATA_SIZE);
	else
		memcpy(smp->data, table, IB_SMP_DATA_SIZE);
	return STATUS_OK;
}

static u16 node_info(struct sim_port *in, struct ib_smp *smp)
{
	*(struct ib_node_info *)smp->data = (struct ib_node_info) {
		.base_version = IB_MGMT_BASE_VERSION,
		.class_version = 1,
		.node_type = sim_is_switch(in->node) ? RDMA_NODE_IB_SWITCH : RDMA_NODE_IB_CA,
		.num_ports = in->node->port_count,
		.sys_guid = in->node->guid,
		.node_guid = in->node->guid,
		.port_guid = own_port(in)->guid,
		.partition_cap = cpu_to_be16(SIM_PKEYS),
		.local_port_num = in->num,
	};
	return STATUS_OK;
}

static u16 guid_info(struct sim_port *port, struct ib_smp *smp)
{
	memset(smp->data, 0, IB_SMP_DATA_SIZE);
	if (modifier(smp) == 0)
		memcpy(smp->data, &port->guid, sizeof(port->guid));
	return STATUS_OK;
}

static u16 port_info(struct sim_port *in, struct ib_smp *smp)
{
	u32 num = FIELD_GET(MODIFIER_PORT, modifier(smp));
	struct sim_port *port;

	if (num > in->node->port_count)
		return STATUS_BAD_VALUE;

	port = num ? &in->node->ports[num] : own_port(in);
	if (is_set(smp))
		sim_port_configure(port, (struct ib_port_info *)smp->data);
	port->info.local_port_num = in->num;
	memcpy(smp->data, &port->info, sizeof(port->info));
	return STATUS_OK;
}

static u16 pkey_table(struct sim_port *port, struct ib_smp *smp)
{
	bool changed = is_set(smp) && memcmp(port->pkeys, smp->data, sizeof(port->pkeys));
	u16 status = table_block(smp, port->pkeys, sizeof(port->pkeys),
				 FIELD_GET(MODIFIER_PKEY_BLOCK, modifier(smp)));

	if (status == STATUS_OK && changed)
		sim_port_event(port, IB_EVENT_PKEY_CHANGE);
	return status;
}

static bool has_port_in_init(const struct sim_node *node)
{
	int num;

	for (num = 1; num <= node->port_count; num++)
		if (sim_port_state(&node->ports[num]) == IB_PORT_INIT)
			return true;
	return false;
}

static u16 switch_info(struct sim_node *node, struct ib_smp *smp)
{
	const struct sim_switch_info *wanted = (struct sim_switch_info *)smp->data;
	struct sim_switch_info *info = &node->switch_info;

	if (!sim_is_switch(node))
		return STATUS_UNSUPPORTED;

	if (is_set(smp)) {
		/* The SM clears this bit by writing a one. */
		u8 changed = info->lifetime_state & ~wanted->lifetime_state &
			     SWITCH_INFO_STATE_CHANGED;

		info->linear_fdb_top = wanted->linear_fdb_top;
		memcpy(info->default_ports, wanted->default_ports, sizeof(info->default_ports));
		info->lifetime_state = (wanted->lifetime_state & SWITCH_INFO_LIFETIME) | changed;
	} else if (has_port_in_init(node)) {
		/* The SM may have cleared the bit just after a cable was plugged in, and no trap tells it. */
		info->lifetime_state |= SWITCH_INFO_STATE_CHANGED;
	}
	memset(smp->data, 0, IB_SMP_DATA_SIZE);
	memcpy(smp->data, info, sizeof(*info));
	return STATUS_OK;
}

static u16 multicast_table(struct sim_node *node, struct ib_smp *smp)
{
	if (modifier(smp) & MODIFIER_PORT_POSITION)
		return STATUS_BAD_VALUE;
	return table_block(smp, node->multicast_table, sizeof(node->multicast_table),
			   FIELD_GET(MODIFIER_MLID_BLOCK, modifier(smp)));
}

static u16 attribute(struct sim_port *in, struct ib_smp *smp)
{
	struct sim_node *node = in->node;

	switch (smp->attr_id) {
	case IB_SMP_ATTR_NODE_DESC:
		/* An HCA's description can be changed through sysfs. */
		memcpy(smp->data, sim_is_switch(node) ? node->description : node->ibdev->node_desc,
		       IB_DEVICE_NODE_DESC_MAX);
		return STATUS_OK;
	case IB_SMP_ATTR_NODE_INFO:
		return node_info(in, smp);
	case IB_SMP_ATTR_GUID_INFO:
		return guid_info(own_port(in), smp);
	case IB_SMP_ATTR_PORT_INFO:
		return port_info(in, smp);
	case IB_SMP_ATTR_PKEY_TABLE:
		return pkey_table(own_port(in), smp);
	case IB_SMP_ATTR_SWITCH_INFO:
		return switch_info(node, smp);
	case IB_SMP_ATTR_LINEAR_FORWARD_TABLE:
		return table_block(smp, node->unicast_table, sizeof(node->unicast_table),
				   modifier(smp));
	case IB_SMP_ATTR_MCAST_FORWARD_TABLE:
		return multicast_table(node, smp);
	case IB_SMP_ATTR_SL_TO_VL_TABLE:
	case IB_SMP_ATTR_VL_ARB_TABLE:
		return STATUS_OK;	/* there is one lane, so neither has an effect */
	default:
		return STATUS_UNSUPPORTED;
	}
}

/* Turns a request that came in by a port into its response, in place. */
void sim_sma_answer(struct sim_port *in, struct ib_smp *smp)
{
	if (!is_set(smp))
		memset(smp->data, 0, IB_SMP_DATA_SIZE);
	smp->status = cpu_to_be16(attribute(in, smp));
	smp->method = IB_MGMT_METHOD_GET_RESP;
	if (smp->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
		smp->status |= IB_SMP_DIRECTION;
}

/* SMInfo and all responses are left for an SM on the same port. */
bool sim_sma_handles(const struct ib_smp *smp)
{
	if (smp->mgmt_class != IB_MGMT_CLASS_SUBN_LID_ROUTED &&
	    smp->mgmt_class != IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE)
		return false;
	return smp->attr_id != IB_SMP_ATTR_SM_INFO &&
	       (smp->method == IB_MGMT_METHOD_GET || is_set(smp));
}

/* Answers the kernel's own request for a port's counters, of which only link_downed is kept. */
static int port_counters(const struct sim_port *port, const struct ib_mad *request, struct ib_mad *response)
{
	struct ib_pma_portcounters *counters = (void *)((struct ib_pma_mad *)response)->data;

	*response = (struct ib_mad) { .mad_hdr = request->mad_hdr };
	response->mad_hdr.method = IB_MGMT_METHOD_GET_RESP;
	counters->link_downed_counter = READ_ONCE(port->link_downed);
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

static int sim_process_mad(struct ib_device *ibdev, int mad_flags, u32 port_num,
			   const struct ib_wc *wc, const struct ib_grh *grh,
			   const struct ib_mad *request, struct ib_mad *response,
			   size_t *response_size, u16 *response_pkey_index)
{
	unsigned long flags;

	if (request->mad_hdr.mgmt_class == IB_MGMT_CLASS_PERF_MGMT && request->mad_hdr.attr_id == IB_PMA_PORT_COUNTERS)
		return port_counters(&to_hca(ibdev)->ports[port_num], request, response);
	if (!sim_sma_handles((const struct ib_smp *)request))
		return IB_MAD_RESULT_SUCCESS;

	*response = *request;
	spin_lock_irqsave(&sim_lock, flags);
	sim_sma_answer(&to_hca(ibdev)->ports[port_num], (struct ib_smp *)response);
	spin_unlock_irqrestore(&sim_lock, flags);
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

const struct ib_device_ops sim_sma_ops = {
	.process_mad = sim_process_mad,
};
