// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Queue pairs, their multicast groups, and address handles. */
#include "simhca.h"

struct sim_group {
	struct list_head link;
	union ib_gid mgid;
};

static struct sim_group *find_group(const struct sim_qp *qp, const union ib_gid *mgid)
{
	struct sim_group *group;

	list_for_each_entry(group, &qp->groups, link)
		if (!memcmp(&group->mgid, mgid, sizeof(*mgid)))
			return group;
	return NULL;
}

bool sim_qp_in_group(const struct sim_qp *qp, const union ib_gid *mgid)
{
	return find_group(qp, mgid);
}

static int sim_attach_mcast(struct ib_qp *ibqp, union ib_gid *mgid, u16 mlid)
{
	struct sim_group *group = kmalloc(sizeof(*group), GFP_KERNEL);
	unsigned long flags;

	if (!group)
		return -ENOMEM;
	group->mgid = *mgid;

	spin_lock_irqsave(&sim_lock, flags);
	list_add(&group->link, &to_qp(ibqp)->groups);
	spin_unlock_irqrestore(&sim_lock, flags);
	return 0;
}

static int sim_detach_mcast(struct ib_qp *ibqp, union ib_gid *mgid, u16 mlid)
{
	struct sim_group *group, *next;
	unsigned long flags;

	spin_lock_irqsave(&sim_lock, flags);
	list_for_each_entry_safe(group, next, &to_qp(ibqp)->groups, link) {
		if (memcmp(&group->mgid, mgid, sizeof(*mgid)))
			continue;
		list_del(&group->link);
		kfree(group);
	}
	spin_unlock_irqrestore(&sim_lock, flags);
	return 0;
}

/* Returns the number for a new QP, or -EOPNOTSUPP. */
static int allocate_qpn(struct sim_node *node, enum ib_qp_type type)
{
	switch (type) {
	case IB_QPT_SMI:
		return SIM_SMI_QPN;
	case IB_QPT_GSI:
		return SIM_GSI_QPN;
	case IB_QPT_RC:
	case IB_QPT_UD:
		return node->next_qpn++;
	default:
		return -EOPNOTSUPP;
	}
}

static int sim_create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct sim_node *node = to_hca(ibqp->device);
	struct sim_qp *qp = to_qp(ibqp);
	unsigned long flags;
	int qpn;

	if (init->create_flags)
		return -EOPNOTSUPP;

	init->cap.max_inline_data = 0;
	qp->attr.cap = init->cap;
	qp->attr.port_num = init->port_num ?: 1;
	qp->signal_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	INIT_LIST_HEAD(&qp->receives);
	INIT_LIST_HEAD(&qp->backlog);
	INIT_LIST_HEAD(&qp->groups);

	spin_lock_irqsave(&sim_lock, flags);
	qpn = allocate_qpn(node, init->qp_type);
	if (qpn >= 0) {
		ibqp->qp_num = qpn;
		list_add_tail(&qp->link, &node->qps);
	}
	spin_unlock_irqrestore(&sim_lock, flags);
	return qpn < 0 ? qpn : 0;
}

/* The copy keeps no reference to the source GID's table entry, which the caller may release. */
static void copy_address(struct rdma_ah_attr *to, const struct rdma_ah_attr *from)
{
	*to = *from;
	to->grh.sgid_attr = NULL;
}

static int sim_modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
			 struct ib_udata *udata)
{
	struct sim_qp *qp = to_qp(ibqp);
	enum ib_qp_state state = mask & IB_QP_STATE ? attr->qp_state : qp->attr.qp_state;
	unsigned long flags;
	bool newly_stopped;

	if (!ib_modify_qp_is_ok(qp->attr.qp_state, state, ibqp->qp_type, mask))
		return -EINVAL;
	if ((mask & IB_QP_PKEY_INDEX) && attr->pkey_index >= SIM_PKEYS)
		return -EINVAL;

	spin_lock_irqsave(&sim_lock, flags);
	if (mask & IB_QP_PORT)
		qp->attr.port_num = attr->port_num;
	if (mask & IB_QP_QKEY)
		qp->attr.qkey = attr->qkey;
	if (mask & IB_QP_PKEY_INDEX)
		qp->attr.pkey_index = attr->pkey_index;
	if (mask & IB_QP_AV)
		copy_address(&qp->attr.ah_attr, &attr->ah_attr);
	if (mask & IB_QP_DEST_QPN)
		qp->attr.dest_qp_num = attr->dest_qp_num;
	qp->attr.qp_state = state;
	if (state == IB_QPS_ERR || state == IB_QPS_RESET)
		sim_flush_receives(qp);
	newly_stopped = state == IB_QPS_ERR && !qp->stopped;
	qp->stopped = state == IB_QPS_ERR;
	spin_unlock_irqrestore(&sim_lock, flags);

	if (newly_stopped)
		sim_srq_last_buffer_taken(ibqp);
	return 0;
}

static int sim_query_qp(struct ib_qp *ibqp, struct ib_qp_attr *attr, int mask,
			struct ib_qp_init_attr *init)
{
	*attr = to_qp(ibqp)->attr;
	init->cap = attr->cap;
	return 0;
}

static int sim_destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct sim_packet *packet, *next_packet;
	struct sim_group *group, *next_group;
	struct sim_qp *qp = to_qp(ibqp);
	unsigned long flags;

	spin_lock_irqsave(&sim_lock, flags);
	list_del(&qp->link);
	qp->attr.qp_state = IB_QPS_RESET;
	sim_flush_receives(qp);
	sim_cq_forget_qp(ibqp->send_cq, ibqp);
	sim_cq_forget_qp(ibqp->recv_cq, ibqp);
	spin_unlock_irqrestore(&sim_lock, flags);

	list_for_each_entry_safe(packet, next_packet, &qp->backlog, link)
		kfree(packet);
	list_for_each_entry_safe(group, next_group, &qp->groups, link)
		kfree(group);
	return 0;
}

static int sim_create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init,
			 struct ib_udata *udata)
{
	copy_address(&to_ah(ibah)->attr, init->ah_attr);
	return 0;
}

static int sim_query_ah(struct ib_ah *ibah, struct rdma_ah_attr *attr)
{
	*attr = to_ah(ibah)->attr;
	return 0;
}

static int sim_destroy_ah(struct ib_ah *ibah, u32 flags)
{
	return 0;
}

const struct ib_device_ops sim_qp_ops = {
	.create_qp = sim_create_qp,
	.modify_qp = sim_modify_qp,
	.query_qp = sim_query_qp,
	.destroy_qp = sim_destroy_qp,
	.attach_mcast = sim_attach_mcast,
	.detach_mcast = sim_detach_mcast,
	.create_ah = sim_create_ah,
	.create_user_ah = sim_create_ah,
	.query_ah = sim_query_ah,
	.destroy_ah = sim_destroy_ah,
	INIT_RDMA_OBJ_SIZE(ib_qp, sim_qp, ibqp),
	INIT_RDMA_OBJ_SIZE(ib_ah, sim_ah, ibah),
};
