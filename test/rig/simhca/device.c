// SPDX-License-Identifier: GPL-2.0 OR MIT
/* An HCA as the kernel's RDMA core sees it: registration, and what it says about itself. */
#include <linux/module.h>

#include "simhca.h"

/* The core requires these limits. Nothing here enforces them. */
#define MAX_OBJECTS		SZ_64K
#define MAX_WORK_REQUESTS	SZ_16K
#define MAX_COMPLETIONS		SZ_1M
#define MAX_READS_IN_FLIGHT	16
#define MAX_QPS_IN_GROUP	64

struct sim_ucontext {
	struct ib_ucontext ibucontext;
};

static int sim_query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
			    struct ib_udata *udata)
{
	*attr = (struct ib_device_attr) {
		.sys_image_guid = ibdev->node_guid,
		.kernel_cap_flags = IBK_LOCAL_DMA_LKEY,
		.device_cap_flags = IB_DEVICE_MEM_MGT_EXTENSIONS,
		.max_fast_reg_page_list_len = SIM_MAX_MESSAGE / PAGE_SIZE,
		.page_size_cap = PAGE_SIZE,
		.max_mr_size = SZ_1G,
		.max_qp = MAX_OBJECTS,
		.max_cq = MAX_OBJECTS,
		.max_mr = MAX_OBJECTS,
		.max_pd = MAX_OBJECTS,
		.max_ah = MAX_OBJECTS,
		.max_qp_wr = MAX_WORK_REQUESTS,
		.max_cqe = MAX_COMPLETIONS,
		.max_send_sge = SIM_MAX_SGE,
		.max_recv_sge = SIM_MAX_SGE,
		.max_sge_rd = SIM_MAX_SGE,
		.max_srq = MAX_OBJECTS,
		.max_srq_wr = MAX_WORK_REQUESTS,
		.max_srq_sge = SIM_MAX_SGE,
		.max_qp_rd_atom = MAX_READS_IN_FLIGHT,
		.max_qp_init_rd_atom = MAX_READS_IN_FLIGHT,
		.max_mcast_grp = SIM_MULTICAST_LIDS,
		.max_mcast_qp_attach = MAX_QPS_IN_GROUP,
		.max_pkeys = SIM_PKEYS,
	};
	return 0;
}

static int sim_query_port(struct ib_device *ibdev, u32 port_num, struct ib_port_attr *attr)
{
	struct sim_port *port = &to_hca(ibdev)->ports[port_num];
	const struct ib_port_info *info = &port->info;

	atomic64_inc(&port->queries);
	if (wait_event_killable(port->query_waiters, !READ_ONCE(port->queries_hang)))
		return -EINTR;

	*attr = (struct ib_port_attr) {
		.state = sim_port_state(port),
		.phys_state = FIELD_GET(PORT_INFO_PHYS_STATE, info->portphysstate_linkdown),
		.lid = sim_port_lid(port),
		.sm_lid = be16_to_cpu(info->sm_lid),
		.sm_sl = FIELD_GET(PORT_INFO_SM_SL, info->neighbormtu_mastersmsl),
		.subnet_timeout = info->clientrereg_resv_subnetto,
		.port_cap_flags = be32_to_cpu(info->cap_mask),
		.max_mtu = IB_MTU_4096,
		.active_mtu = FIELD_GET(PORT_INFO_MTU, info->neighbormtu_mastersmsl),
		.active_width = IB_WIDTH_4X,
		.active_speed = IB_SPEED_QDR,
		.max_msg_sz = SIM_MAX_MESSAGE,
		.max_vl_num = 1,
		.gid_tbl_len = 1,
		.pkey_tbl_len = SIM_PKEYS,
	};
	return 0;
}

static int sim_modify_port(struct ib_device *ibdev, u32 port_num, int mask,
			   struct ib_port_modify *change)
{
	struct ib_port_info *info = &to_hca(ibdev)->ports[port_num].info;
	unsigned long flags;

	spin_lock_irqsave(&sim_lock, flags);
	info->cap_mask |= cpu_to_be32(change->set_port_cap_mask);
	info->cap_mask &= ~cpu_to_be32(change->clr_port_cap_mask);
	spin_unlock_irqrestore(&sim_lock, flags);
	return 0;
}

static int sim_modify_device(struct ib_device *ibdev, int mask, struct ib_device_modify *change)
{
	if (mask != IB_DEVICE_MODIFY_NODE_DESC)
		return -EOPNOTSUPP;
	memcpy(ibdev->node_desc, change->node_desc, IB_DEVICE_NODE_DESC_MAX);
	return 0;
}

static int sim_get_port_immutable(struct ib_device *ibdev, u32 port_num,
				  struct ib_port_immutable *immutable)
{
	*immutable = (struct ib_port_immutable) {
		.pkey_tbl_len = SIM_PKEYS,
		.gid_tbl_len = 1,
		.core_cap_flags = RDMA_CORE_PORT_IBA_IB,
		.max_mad_size = IB_MGMT_MAD_SIZE,
	};
	return 0;
}

static int sim_query_gid(struct ib_device *ibdev, u32 port_num, int index, union ib_gid *gid)
{
	const struct sim_port *port = &to_hca(ibdev)->ports[port_num];

	gid->global.subnet_prefix = port->info.gid_prefix;
	gid->global.interface_id = port->guid;
	return 0;
}

static int sim_query_pkey(struct ib_device *ibdev, u32 port_num, u16 index, u16 *pkey)
{
	if (index >= SIM_PKEYS)
		return -EINVAL;
	*pkey = sim_port_pkey(&to_hca(ibdev)->ports[port_num], index);
	return 0;
}

static int sim_alloc_ucontext(struct ib_ucontext *context, struct ib_udata *udata)
{
	return 0;
}

static void sim_dealloc_ucontext(struct ib_ucontext *context)
{
}

static const struct ib_device_ops sim_device_ops = {
	.owner = THIS_MODULE,
	/* rdma-core's stock provider for qib, at ABI 1, does every verb by system call. */
	.driver_id = RDMA_DRIVER_QIB,
	.uverbs_abi_ver = 1,

	.query_device = sim_query_device,
	.modify_device = sim_modify_device,
	.query_port = sim_query_port,
	.modify_port = sim_modify_port,
	.get_port_immutable = sim_get_port_immutable,
	.query_gid = sim_query_gid,
	.query_pkey = sim_query_pkey,
	.alloc_ucontext = sim_alloc_ucontext,
	.dealloc_ucontext = sim_dealloc_ucontext,
	INIT_RDMA_OBJ_SIZE(ib_ucontext, sim_ucontext, ibucontext),
};

static void describe(struct ib_device *ibdev, const struct sim_node *node)
{
	ibdev->node_type = RDMA_NODE_IB_CA;
	ibdev->node_guid = node->guid;
	memcpy(ibdev->node_desc, node->description, sizeof(ibdev->node_desc));
	ibdev->phys_port_cnt = node->port_count;
	ibdev->num_comp_vectors = 1;
	ibdev->dev.parent = node->parent;
	ibdev->uverbs_cmd_mask |= BIT_ULL(IB_USER_VERBS_CMD_POST_SEND) |
				  BIT_ULL(IB_USER_VERBS_CMD_POST_RECV) |
				  BIT_ULL(IB_USER_VERBS_CMD_POST_SRQ_RECV) |
				  BIT_ULL(IB_USER_VERBS_CMD_POLL_CQ) |
				  BIT_ULL(IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);

	ib_set_device_ops(ibdev, &sim_device_ops);
	ib_set_device_ops(ibdev, &sim_sma_ops);
	ib_set_device_ops(ibdev, &sim_qp_ops);
	ib_set_device_ops(ibdev, &sim_cq_ops);
	ib_set_device_ops(ibdev, &sim_memory_ops);
	ib_set_device_ops(ibdev, &sim_fast_ops);
	ib_set_device_ops(ibdev, &sim_send_ops);
	ib_set_device_ops(ibdev, &sim_receive_ops);
	ib_set_device_ops(ibdev, &sim_srq_ops);
}

int sim_register_hca(struct sim_node *node)
{
	struct sim_device *device;
	int err = -ENOMEM;

	node->parent = root_device_register(node->description);
	if (IS_ERR(node->parent))
		return PTR_ERR(node->parent);

	device = ib_alloc_device(sim_device, ibdev);
	if (!device)
		goto remove_parent;
	device->node = node;
	node->ibdev = &device->ibdev;
	describe(node->ibdev, node);

	err = ib_register_device(node->ibdev, "sim%d", NULL);
	if (!err)
		return 0;

	ib_dealloc_device(node->ibdev);
	node->ibdev = NULL;
remove_parent:
	root_device_unregister(node->parent);
	return err;
}

void sim_unregister_hca(struct sim_node *node)
{
	ib_unregister_device(node->ibdev);
	ib_dealloc_device(node->ibdev);
	node->ibdev = NULL;
	root_device_unregister(node->parent);
}
