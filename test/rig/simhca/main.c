// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The fabric's nodes, and the module parameters that a test drives it with. */
#include <linux/module.h>

#include "simhca.h"

/* A port's GUID is its node's plus the port number. */
#define HCA_GUID(n)	(0x0200000000010000ULL + 0x100 * (n))
#define SWITCH_GUID(n)	(0x0200000000ff0000ULL + 0x100 * (n))
/* QPNs differ from HCA to HCA, so that a test notices one host's given for another's. */
#define FIRST_QPN(n)	(0x48 + 0x100 * (n))
#define NO_ROUTE	0xff

DEFINE_SPINLOCK(sim_lock);

static struct sim_node hca_nodes[SIM_MAX_HCAS];
static struct sim_node switch_nodes[SIM_SWITCHES];

static unsigned int hcas = 5;
module_param(hcas, uint, 0444);
MODULE_PARM_DESC(hcas, "Number of HCAs");

bool sim_broadcast_only;
module_param_named(broadcast_only, sim_broadcast_only, bool, 0644);
MODULE_PARM_DESC(broadcast_only, "Drop all multicast but IPoIB's broadcast groups");

/* Each HCA port has a socket of its own, with the same number on either switch. */
static void plug(int hca, int port, int switch_index)
{
	sim_port_plug(&hca_nodes[hca].ports[port],
		      &switch_nodes[switch_index].ports[hca * SIM_HCA_PORTS + port]);
}

static int set_cable(const char *value, const struct kernel_param *param)
{
	unsigned int hca, port, to;
	unsigned long flags;

	if (sscanf(value, "%u %u %u", &hca, &port, &to) != 3)
		return -EINVAL;
	if (hca >= SIM_MAX_HCAS || !hca_nodes[hca].ibdev)
		return -ENODEV;
	if (port < 1 || port > SIM_HCA_PORTS || to > SIM_SWITCHES)
		return -EINVAL;

	spin_lock_irqsave(&sim_lock, flags);
	sim_port_unplug(&hca_nodes[hca].ports[port]);
	if (to)
		plug(hca, port, to - 1);
	spin_unlock_irqrestore(&sim_lock, flags);
	return 0;
}
module_param_call(cable, set_cable, NULL, NULL, 0200);
MODULE_PARM_DESC(cable, "\"HCA PORT SWITCH\" plugs a port into switch 1 or 2; 0 pulls it");

static int set_reregister(const char *value, const struct kernel_param *param)
{
	unsigned int hca, port;
	unsigned long flags;

	if (sscanf(value, "%u %u", &hca, &port) != 2 || port < 1 || port > SIM_HCA_PORTS)
		return -EINVAL;
	if (hca >= SIM_MAX_HCAS || !hca_nodes[hca].ibdev)
		return -ENODEV;

	spin_lock_irqsave(&sim_lock, flags);
	sim_port_event(&hca_nodes[hca].ports[port], IB_EVENT_CLIENT_REREGISTER);
	spin_unlock_irqrestore(&sim_lock, flags);
	return 0;
}
module_param_call(reregister, set_reregister, NULL, NULL, 0200);
MODULE_PARM_DESC(reregister, "\"HCA PORT\" has a port register again, as a new SM would");

static int set_present(const char *value, const struct kernel_param *param)
{
	unsigned int hca, present;
	struct sim_node *node;
	unsigned long flags;
	int port;

	if (sscanf(value, "%u %u", &hca, &present) != 2 || hca >= SIM_MAX_HCAS)
		return -EINVAL;
	node = &hca_nodes[hca];
	if (!node->guid)
		return -ENODEV;
	if (present)
		return node->ibdev ? 0 : sim_register_hca(node);
	if (!node->ibdev)
		return 0;

	spin_lock_irqsave(&sim_lock, flags);
	for (port = 1; port <= SIM_HCA_PORTS; port++)
		sim_port_unplug(&node->ports[port]);
	spin_unlock_irqrestore(&sim_lock, flags);
	sim_unregister_hca(node);
	return 0;
}
module_param_call(present, set_present, NULL, NULL, 0200);
MODULE_PARM_DESC(present, "\"HCA 0\" removes an HCA; \"HCA 1\" puts it back, without its cables");

static void init_node(struct sim_node *node, u64 guid, int port_count)
{
	int num;

	node->guid = cpu_to_be64(guid);
	node->port_count = port_count;
	for (num = 0; num <= port_count; num++)
		sim_port_init(node, num);
}

static void init_switch(int n)
{
	struct sim_node *node = &switch_nodes[n];

	init_node(node, SWITCH_GUID(n), hcas * SIM_HCA_PORTS);
	snprintf(node->description, sizeof(node->description), "simsw%d", n);
	node->switch_info.linear_fdb_cap = cpu_to_be16(SIM_UNICAST_LIDS);
	node->switch_info.multicast_fdb_cap = cpu_to_be16(SIM_MULTICAST_LIDS);
	memset(node->unicast_table, NO_ROUTE, sizeof(node->unicast_table));
}

static void init_hca(int n)
{
	struct sim_node *node = &hca_nodes[n];
	int port;

	init_node(node, HCA_GUID(n), SIM_HCA_PORTS);
	snprintf(node->description, sizeof(node->description), "simhca%d", n);
	INIT_LIST_HEAD(&node->qps);
	node->next_qpn = FIRST_QPN(n);
	for (port = 1; port <= SIM_HCA_PORTS; port++)
		plug(n, port, 0);
}

static void sim_exit(void)
{
	int n;

	for (n = 0; n < hcas; n++)
		if (hca_nodes[n].ibdev)
			sim_unregister_hca(&hca_nodes[n]);
}

static int __init sim_init(void)
{
	int n, err = 0;

	if (hcas < 1 || hcas > SIM_MAX_HCAS)
		return -EINVAL;

	for (n = 0; n < SIM_SWITCHES; n++)
		init_switch(n);
	for (n = 0; n < hcas; n++)
		init_hca(n);
	for (n = 0; n < hcas && !err; n++)
		err = sim_register_hca(&hca_nodes[n]);
	if (err)
		sim_exit();
	return err;
}

module_init(sim_init);
module_exit(sim_exit);
MODULE_DESCRIPTION("Software InfiniBand fabric for tests");
MODULE_LICENSE("Dual MIT/GPL");
