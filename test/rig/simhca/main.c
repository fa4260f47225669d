// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The fabric's nodes, from loading the module to unloading it. */
#include <linux/module.h>

#include "simhca.h"

/* A port's GUID is its node's plus the port number. */
#define HCA_GUID(n)	(0x0200000000010000ULL + 0x100 * (n))
#define SWITCH_GUID(n)	(0x0200000000ff0000ULL + 0x100 * (n))
/* QPNs differ from HCA to HCA, so that a test notices if it is given the wrong host's. */
#define FIRST_QPN(n)	(0x48 + 0x100 * (n))
#define NO_ROUTE	0xff

DEFINE_SPINLOCK(sim_lock);

static struct sim_node hca_nodes[SIM_MAX_HCAS];
static struct sim_node switch_nodes[SIM_SWITCHES];

static unsigned int hcas = 5;
module_param(hcas, uint, 0444);
MODULE_PARM_DESC(hcas, "Number of HCAs");

/* Returns NULL if there is no such HCA. An HCA that a test has removed has no ibdev. */
struct sim_node *sim_hca(unsigned int n)
{
	if (n >= SIM_MAX_HCAS || !hca_nodes[n].guid)
		return NULL;
	return &hca_nodes[n];
}

/* Each HCA port plugs into a switch port of its own, which has the same number on both switches. */
void sim_plug_into(struct sim_port *port, int switch_index)
{
	int switch_port = (port->node - hca_nodes) * SIM_HCA_PORTS + port->num;

	sim_port_plug(port, &switch_nodes[switch_index].ports[switch_port]);
}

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
		sim_plug_into(&node->ports[port], 0);
}

static void sim_exit(void)
{
	int n;

	sim_release_nvme_host();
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
