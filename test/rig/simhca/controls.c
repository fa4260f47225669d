// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The module parameters that a test drives the fabric with. */
#include <linux/module.h>

#include "simhca.h"

bool sim_broadcast_only;
module_param_named(broadcast_only, sim_broadcast_only, bool, 0644);
MODULE_PARM_DESC(broadcast_only, "Drop all multicast but IPoIB's broadcast groups");

bool sim_drop_node_queries;
module_param_named(drop_node_queries, sim_drop_node_queries, bool, 0644);
MODULE_PARM_DESC(drop_node_queries, "Drop queries for NodeRecords, as a hardened SA does");

bool sim_traps;
module_param_named(traps, sim_traps, bool, 0644);
MODULE_PARM_DESC(traps, "A switch tells the SM at once when a link changes");

/* A test writes such a parameter as "HCA PORT SETTING", or as "HCA PORT" if max is 0. */
struct port_control {
	void (*apply)(struct sim_port *port, unsigned int setting);
	unsigned int max;
};

static int set_port_control(const char *value, const struct kernel_param *param)
{
	const struct port_control *control = param->arg;
	unsigned int hca, port, setting = 0;
	struct sim_node *node;
	int fields = control->max ? 3 : 2;
	unsigned long flags;

	if (sscanf(value, "%u %u %u", &hca, &port, &setting) != fields)
		return -EINVAL;
	if (port < 1 || port > SIM_HCA_PORTS || setting > control->max)
		return -EINVAL;
	node = sim_hca(hca);
	if (!node || !node->ibdev)
		return -ENODEV;

	spin_lock_irqsave(&sim_lock, flags);
	control->apply(&node->ports[port], setting);
	spin_unlock_irqrestore(&sim_lock, flags);
	return 0;
}

#define PORT_CONTROL(name, max, description)					\
	static struct port_control name##_control = { set_##name, max };	\
	module_param_call(name, set_port_control, NULL, &name##_control, 0200);	\
	MODULE_PARM_DESC(name, description)

static void set_cable(struct sim_port *port, unsigned int to)
{
	sim_port_unplug(port);
	if (to)
		sim_plug_into(port, to - 1);
}
PORT_CONTROL(cable, SIM_SWITCHES, "\"HCA PORT SWITCH\" plugs a port into switch 1 or 2; 0 pulls it");

static void set_reregister(struct sim_port *port, unsigned int unused)
{
	sim_port_event(port, IB_EVENT_CLIENT_REREGISTER);
}
PORT_CONTROL(reregister, 0, "\"HCA PORT\" has a port register again, as a new SM would");

static void set_clear_counters(struct sim_port *port, unsigned int unused)
{
	port->link_downed = 0;
}
PORT_CONTROL(clear_counters, 0, "\"HCA PORT\" clears a port's counters, as perfquery -R would");

/* A real port never changes this flag. It can change here, as the core reads it for each address handle. */
static void set_require_grh(struct sim_port *port, unsigned int required)
{
	u32 *caps = &port->node->ibdev->port_data[port->num].immutable.core_cap_flags;

	*caps &= ~RDMA_CORE_CAP_IB_GRH_REQUIRED;
	if (required)
		*caps |= RDMA_CORE_CAP_IB_GRH_REQUIRED;
}
PORT_CONTROL(require_grh, 1, "\"HCA PORT 1\" has a port refuse addresses with no GRH; 0 undoes it");

static void set_hang_queries(struct sim_port *port, unsigned int hang)
{
	WRITE_ONCE(port->queries_hang, hang);
	wake_up_all(&port->query_waiters);
}
PORT_CONTROL(hang_queries, 1, "\"HCA PORT 1\" makes queries of a port wait, until \"HCA PORT 0\"");

/* Reading such a parameter gives a line for each port, HCA by HCA. */
static int get_port_counter(char *buffer, const struct kernel_param *param)
{
	size_t offset = (size_t)param->arg;
	struct sim_node *node;
	int hca, port, length = 0;

	for (hca = 0; sim_hca(hca); hca++) {
		node = sim_hca(hca);
		for (port = 1; port <= SIM_HCA_PORTS; port++) {
			const atomic64_t *counter = (void *)&node->ports[port] + offset;

			length += sysfs_emit_at(buffer, length, "%lld\n", atomic64_read(counter));
		}
	}
	return length;
}

#define PORT_COUNTER(name, description)						\
	module_param_call(name, NULL, get_port_counter,				\
			  (void *)offsetof(struct sim_port, name), 0444);	\
	MODULE_PARM_DESC(name, description)

PORT_COUNTER(queries, "How often each port has been queried");
PORT_COUNTER(connected_bytes, "What reliable connections have carried through each port");

static int set_present(const char *value, const struct kernel_param *param)
{
	unsigned int hca, present;
	struct sim_node *node;
	unsigned long flags;
	int port;

	if (sscanf(value, "%u %u", &hca, &present) != 2)
		return -EINVAL;
	node = sim_hca(hca);
	if (!node)
		return -ENODEV;
	if (present)
		return node->ibdev ? 0 : sim_register_hca(node);
	if (!node->ibdev)
		return 0;

	spin_lock_irqsave(&sim_lock, flags);
	for (port = 1; port <= SIM_HCA_PORTS; port++) {
		set_hang_queries(&node->ports[port], false);	/* or the removal would hang too */
		sim_port_unplug(&node->ports[port]);
	}
	spin_unlock_irqrestore(&sim_lock, flags);
	sim_unregister_hca(node);
	return 0;
}
module_param_call(present, set_present, NULL, NULL, 0200);
MODULE_PARM_DESC(present, "\"HCA 0\" removes an HCA; \"HCA 1\" puts it back, without its cables");
