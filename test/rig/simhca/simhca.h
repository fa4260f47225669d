/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * simhca: software InfiniBand adapters and switches, for a throwaway test VM only.
 *
 * There are several dual-port HCAs and two switches, which are not linked to each
 * other. A real subnet manager has to bring the fabric up. A packet is delivered
 * within the call that sends it, and one lock, sim_lock, guards the whole fabric.
 */
#ifndef SIMHCA_H
#define SIMHCA_H

#include <linux/bitfield.h>
#include <linux/interrupt.h>
#include <linux/version.h>
#include <rdma/ib_mad.h>
#include <rdma/ib_smi.h>
#include <rdma/ib_verbs.h>

#define SIM_MAX_HCAS		7	/* their ports fit one 16-bit multicast port mask */
#define SIM_HCA_PORTS		2
#define SIM_SWITCHES		2
#define SIM_UNICAST_LIDS	1024
#define SIM_MULTICAST_LIDS	1024
#define SIM_PKEYS		32
#define SIM_MAX_SGE		20
#define SIM_MTU			4096
#define SIM_MAX_MESSAGE		SZ_1M
#define SIM_FAST_KEY		BIT(31)	/* marks the key of a fast-registration region */

#define SIM_SMI_QPN		0
#define SIM_GSI_QPN		1
#define SIM_PERMISSIVE_LID	0xffff
#define SIM_MULTICAST_LID_BASE	0xc000

/* Fields that share a byte of PortInfo (IBA 14.2.5.6). */
#define PORT_INFO_SPEEDS	GENMASK(7, 4)	/* linkspeed_portstate */
#define PORT_INFO_STATE		GENMASK(3, 0)
#define PORT_INFO_PHYS_STATE	GENMASK(7, 4)	/* portphysstate_linkdown */
#define PORT_INFO_DOWN_DEFAULT	GENMASK(3, 0)
#define PORT_INFO_SPEED_ACTIVE	GENMASK(7, 4)	/* linkspeedactive_enabled */
#define PORT_INFO_SPEED_ENABLED	GENMASK(3, 0)
#define PORT_INFO_MTU		GENMASK(7, 4)	/* neighbormtu_mastersmsl */
#define PORT_INFO_SM_SL		GENMASK(3, 0)
#define PORT_INFO_VLS		GENMASK(7, 4)	/* vlcap_inittype, operationalvl_... */
#define PORT_INFO_REREGISTER	BIT(7)		/* clientrereg_resv_subnetto */
#define PORT_INFO_TIMEOUT	GENMASK(4, 0)

/* The start of SwitchInfo (IBA 14.2.5.4). */
struct sim_switch_info {
	__be16 linear_fdb_cap;
	__be16 random_fdb_cap;
	__be16 multicast_fdb_cap;
	__be16 linear_fdb_top;
	u8 default_ports[3];
	u8 lifetime_state;
} __packed;

#define SWITCH_INFO_LIFETIME		GENMASK(7, 3)
#define SWITCH_INFO_STATE_CHANGED	BIT(2)

struct sim_port {
	struct sim_node *node;
	struct sim_port *peer;		/* NULL without a cable */
	u8 num;
	__be64 guid;
	struct ib_port_info info;
	__be16 pkeys[SIM_PKEYS];
	u8 link_downed;			/* the performance counter, which stops at its highest value */
	atomic64_t connected_bytes;	/* carried by reliable connections, in either direction */

	/* Calls of query_port, which on a real adapter are commands to its firmware. */
	atomic64_t queries;
	bool queries_hang;
	wait_queue_head_t query_waiters;
};

/* An HCA or a switch. Port 0 is a switch's management port. */
struct sim_node {
	__be64 guid;
	char description[IB_DEVICE_NODE_DESC_MAX];
	int port_count;
	struct sim_port ports[1 + SIM_MAX_HCAS * SIM_HCA_PORTS];

	/* Only an HCA uses these. */
	struct ib_device *ibdev;
	struct device *parent;		/* stands in for the PCI function in sysfs */
	struct list_head qps;
	u32 next_qpn;

	/* Only a switch uses these. */
	struct sim_switch_info switch_info;
	u8 unicast_table[SIM_UNICAST_LIDS];
	__be16 multicast_table[SIM_MULTICAST_LIDS];
};

struct sim_device {
	struct ib_device ibdev;
	struct sim_node *node;
};

struct sim_ah {
	struct ib_ah ibah;
	struct rdma_ah_attr attr;
};

struct sim_cq {
	struct ib_cq ibcq;
	struct list_head completions;
	bool armed;
	struct tasklet_struct notify;
};

struct sim_srq {
	struct ib_srq ibsrq;
	struct list_head receives;
};

struct sim_qp {
	struct ib_qp ibqp;
	struct list_head link;
	struct ib_qp_attr attr;
	bool signal_all;
	bool stopped;			/* its owner has moved it to the error state */
	struct list_head receives;	/* posted buffers */
	struct list_head backlog;	/* RC packets that wait for a buffer */
	struct list_head groups;
};

struct sim_packet {
	struct list_head link;
	enum ib_wr_opcode opcode;
	__be32 immediate;		/* only if the opcode has immediate data */
	u32 invalidate;			/* the receiver's key that IB_WR_SEND_WITH_INV invalidates */
	u16 slid, dlid, pkey;
	u8 sl;
	u32 sqpn, dqpn, qkey;
	u32 length;
	bool has_grh;
	struct ib_grh grh;		/* just before data: a UD receive copies both */
	u8 data[];
};

#define to_hca(dev)	(container_of(dev, struct sim_device, ibdev)->node)
#define to_ah(ah)	container_of(ah, struct sim_ah, ibah)
#define to_cq(cq)	container_of(cq, struct sim_cq, ibcq)
#define to_srq(srq)	container_of(srq, struct sim_srq, ibsrq)
#define to_qp(qp)	container_of(qp, struct sim_qp, ibqp)

static inline bool sim_is_switch(const struct sim_node *node)
{
	return !node->ibdev;
}

/*
 * Reports whether this module answers the port's SMPs, and does not hand them to the kernel.
 * A switch has no kernel. The kernel cannot reply from a port that requires a GRH, and on a
 * real adapter the firmware replies there.
 */
static inline bool sim_answers_smps_itself(const struct sim_port *port)
{
	return sim_is_switch(port->node) || rdma_is_grh_required(port->node->ibdev, port->num);
}

static inline enum ib_port_state sim_port_state(const struct sim_port *port)
{
	return FIELD_GET(PORT_INFO_STATE, port->info.linkspeed_portstate);
}

static inline u16 sim_port_lid(const struct sim_port *port)
{
	return be16_to_cpu(port->info.lid);
}

static inline u16 sim_port_pkey(const struct sim_port *port, int index)
{
	return be16_to_cpu(port->pkeys[index % SIM_PKEYS]);
}

static inline struct sim_port *sim_qp_port(const struct sim_qp *qp)
{
	return &to_hca(qp->ibqp.device)->ports[qp->attr.port_num];
}

static inline bool sim_qp_can_receive(const struct sim_qp *qp)
{
	return qp->attr.qp_state == IB_QPS_RTR || qp->attr.qp_state == IB_QPS_RTS;
}

/* Reports whether a range lies within the length bytes from start. */
static inline bool sim_covers(u64 start, u64 length, const struct ib_sge *range)
{
	return range->addr >= start && range->length <= length &&
	       range->addr - start <= length - range->length;
}

/* main.c */
extern spinlock_t sim_lock;
struct sim_node *sim_hca(unsigned int n);

/* controls.c */
extern bool sim_broadcast_only;
extern bool sim_drop_node_queries;
extern bool sim_traps;

/* nvmehost.c */
void sim_release_nvme_host(void);

/* device.c */
int sim_register_hca(struct sim_node *node);
void sim_unregister_hca(struct sim_node *node);

/* srq.c */
void sim_srq_last_buffer_taken(struct ib_qp *ibqp);

/* The verbs that each file implements. These take sim_lock themselves. */
extern const struct ib_device_ops sim_sma_ops, sim_qp_ops, sim_cq_ops, sim_memory_ops,
	sim_fast_ops, sim_send_ops, sim_receive_ops, sim_srq_ops;
int sim_fast_dereg_mr(struct ib_mr *ibmr);

/* The caller of each function below must hold sim_lock. */

/* main.c */
void sim_plug_into(struct sim_port *port, int switch_index);

/* port.c */
void sim_port_init(struct sim_node *node, int num);
void sim_port_event(struct sim_port *port, enum ib_event_type type);
void sim_port_plug(struct sim_port *port, struct sim_port *peer);
void sim_port_unplug(struct sim_port *port);
void sim_port_configure(struct sim_port *port, const struct ib_port_info *wanted);
bool sim_pkeys_match(u16 a, u16 b);

/* sma.c */
bool sim_sma_handles(const struct ib_smp *smp);
void sim_sma_answer(struct sim_port *in, struct ib_smp *smp);

/* switch.c */
struct sim_port *sim_route_by_lid(struct sim_port *from, u16 dlid);
struct sim_port *sim_route_directed(struct sim_port *from, struct ib_smp *smp);
void sim_route_multicast(struct sim_port *from, struct sim_packet *packet);

/* trap.c */
void sim_trap_link_change(struct sim_node *sw);

/* qp.c */
bool sim_qp_in_group(const struct sim_qp *qp, const union ib_gid *mgid);

/* cq.c */
void sim_cq_add(struct ib_cq *ibcq, const struct ib_wc *wc);
void sim_cq_forget_qp(struct ib_cq *ibcq, const struct ib_qp *ibqp);

/* memory.c */
bool sim_copy(const struct sim_qp *qp, struct ib_sge range, u8 *bytes, int access);
bool sim_gather(const struct sim_qp *qp, const struct ib_sge *sge, int count, u8 *to);
bool sim_scatter(const struct sim_qp *qp, const struct ib_sge *sge, int count,
		 const u8 *from, u32 length);

/* fastreg.c */
void sim_fast_register(const struct ib_reg_wr *wr);
void sim_fast_invalidate(const struct sim_qp *qp, u32 key);
void *sim_fast_memory_at(const struct sim_qp *qp, struct ib_sge *range, int access);

/* receive.c */
int sim_add_buffer(struct list_head *buffers, const struct ib_recv_wr *wr);
void sim_free_buffers(struct list_head *buffers);
bool sim_receive(struct sim_qp *qp, const struct sim_packet *packet, int pkey_index);
void sim_receive_backlog(struct sim_qp *qp);
void sim_flush_receives(struct sim_qp *qp);

/* datagram.c */
void sim_datagram_send(struct sim_qp *qp, const struct ib_ud_wr *wr, struct sim_packet *packet);
void sim_datagram_deliver(struct sim_port *port, const struct sim_packet *packet);

/* connected.c */
enum ib_wc_status sim_connected_send(struct sim_qp *qp, const struct ib_send_wr *wr,
				     struct sim_packet *packet);

#endif
