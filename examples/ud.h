/* An unreliable-datagram queue pair, as ud_send and ud_recv both need one. */
#pragma once

#include <endian.h>

#include "common.h"

/* A local port, and the place of one of its GIDs in its table. */
struct port {
	struct ibv_context *device;
	uint8_t number;
	int gid_index;
};

static inline bool find_gid(struct port *port, const union ibv_gid *wanted)
{
	struct ibv_port_attr attr;
	union ibv_gid gid;

	for (port->number = 1; ibv_query_port(port->device, port->number, &attr) == 0; port->number++)
		for (port->gid_index = 0; port->gid_index < attr.gid_tbl_len; port->gid_index++)
			if (ibv_query_gid(port->device, port->number, port->gid_index, &gid) == 0 &&
			    memcmp(&gid, wanted, sizeof(gid)) == 0)
				return true;
	return false;
}

static inline struct port open_port(union ibv_gid gid)
{
	struct ibv_device **devices = need(ibv_get_device_list(NULL), "ibv_get_device_list");

	for (struct ibv_device **d = devices; *d; d++) {
		struct port port = { .device = ibv_open_device(*d) };

		if (!port.device)
			continue;
		if (find_gid(&port, &gid)) {
			ibv_free_device_list(devices);
			return port;
		}
		ibv_close_device(port.device);
	}
	errx(1, "no adapter that this user can open has the port %016llx",
	     (unsigned long long)be64toh(gid.global.interface_id));
}

/* Records carry a P_Key's value. Its index differs from port to port. */
static inline int pkey_index(struct port port, uint16_t wanted)
{
	__be16 pkey;

	for (int i = 0; ibv_query_pkey(port.device, port.number, i, &pkey) == 0; i++)
		if (same_partition(be16toh(pkey), wanted))
			return i;
	errx(1, "the port is not in partition 0x%04x", wanted);
}

/* Returns a queue pair that is ready to send and receive, with one completion queue for both. */
static inline struct ibv_qp *create_ud_qp(struct port port, uint16_t pkey, uint32_t qkey)
{
	struct ibv_pd *pd = need(ibv_alloc_pd(port.device), "ibv_alloc_pd");
	struct ibv_cq *cq = need(ibv_create_cq(port.device, 2, NULL, NULL, 0), "ibv_create_cq");
	struct ibv_qp_init_attr init = {
		.qp_type = IBV_QPT_UD, .send_cq = cq, .recv_cq = cq, .sq_sig_all = 1,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};
	struct ibv_qp *qp = need(ibv_create_qp(pd, &init), "ibv_create_qp");
	struct ibv_qp_attr attr = { .port_num = port.number, .pkey_index = pkey_index(port, pkey), .qkey = qkey };

	attr.qp_state = IBV_QPS_INIT;
	CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY));
	attr.qp_state = IBV_QPS_RTR;
	CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE));
	attr.qp_state = IBV_QPS_RTS;
	CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));
	return qp;
}
