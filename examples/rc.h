/* A reliable connection by rdma_cm, as rc_write and rc_recv both need one. */
#pragma once

#include <endian.h>
#include <rdma/rdma_cma.h>

#include "common.h"

/* Where the receiver lets its peer write. It travels in the acceptance. */
struct window {
	__be64 address;
	__be32 rkey;
} __attribute__((packed));

static inline uint16_t port_argument(const char *text)
{
	char *end;
	long port = strtol(text, &end, 10);

	if (*end || port < 1 || port > UINT16_MAX)
		errx(2, "the port must be a number from 1 to %d", UINT16_MAX);
	return port;
}

static inline struct rdma_cm_id *create_id(void)
{
	struct rdma_event_channel *channel = need(rdma_create_event_channel(), "rdma_create_event_channel");
	struct rdma_cm_id *id;

	CHECK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	return id;
}

/* Returns the next event, for the caller to acknowledge. */
static inline struct rdma_cm_event *next_event(struct rdma_cm_id *id, enum rdma_cm_event_type expected)
{
	struct rdma_cm_event *event;

	CHECK(rdma_get_cm_event(id->channel, &event));
	if (event->event != expected)
		errx(1, "%s (status %d) in place of %s", rdma_event_str(event->event), event->status, rdma_event_str(expected));
	return event;
}

static inline void await_event(struct rdma_cm_id *id, enum rdma_cm_event_type expected)
{
	CHECK(rdma_ack_cm_event(next_event(id, expected)));
}

/* rdma_cm supplies the protection domain and the completion queues. */
static inline void create_rc_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init = {
		.qp_type = IBV_QPT_RC, .sq_sig_all = 1,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
	};

	CHECK(rdma_create_qp(id, NULL, &init));
}
