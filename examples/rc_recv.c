/* Accepts one connection, lets the peer write to its memory, and checks what it wrote. */
#include "rc.h"

static struct rdma_cm_id *await_peer(uint16_t port)
{
	struct rdma_cm_id *listener = create_id();
	struct sockaddr_in any = { .sin_family = AF_INET, .sin_port = htobe16(port) };

	CHECK(rdma_bind_addr(listener, (struct sockaddr *)&any));
	CHECK(rdma_listen(listener, 1));
	say_ready();

	struct rdma_cm_event *request = next_event(listener, RDMA_CM_EVENT_CONNECT_REQUEST);
	struct rdma_cm_id *id = request->id;
	CHECK(rdma_ack_cm_event(request));
	return id;
}

int main(int argc, char **argv)
{
	static char buffer[MAX_MESSAGE];

	if (argc != 3)
		errx(2, "usage: rc_recv PORT MESSAGE");
	const char *expected = message_argument(argv[2]);
	struct rdma_cm_id *id = await_peer(port_argument(argv[1]));

	create_rc_qp(id);
	int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
	struct ibv_mr *mr = need(ibv_reg_mr(id->pd, buffer, sizeof(buffer), access), "ibv_reg_mr");
	struct window window = { htobe64((uintptr_t)buffer), htobe32(mr->rkey) };
	struct rdma_conn_param acceptance = { .private_data = &window, .private_data_len = sizeof(window) };

	CHECK(rdma_accept(id, &acceptance));
	await_event(id, RDMA_CM_EVENT_ESTABLISHED);
	/* A write raises no event here. The peer hangs up once it has completed. */
	await_event(id, RDMA_CM_EVENT_DISCONNECTED);
	return check_received(buffer, strnlen(buffer, sizeof(buffer)), expected);
}
