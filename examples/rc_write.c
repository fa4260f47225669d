/* Connects with rdma_cm from a _path record, with no path query of its own, and does an RDMA write. */
#include <ifaddrs.h>
#include <infiniband/sa.h>

#include "fields.h"
#include "rc.h"

enum {
	TIMEOUT_MS = 5000,
	/* Bits of a PathRecord. */
	REVERSIBLE = 0x80,
	EXACTLY = 0x80,
};

struct destination {
	struct ibarp_record address, path;
	struct sockaddr_in ip;
};

static bool find_ipv4(const struct ibarp_record *address, struct in_addr *ip)
{
	char list[sizeof(address->fields)], *rest = list;

	if (!ibarp_field(address, "ip"))
		return false;
	strcpy(list, field(address, "ip"));
	while (rest)
		if (inet_pton(AF_INET, strsep(&rest, ","), ip) == 1)
			return true;
	return false;
}

/* Pairs the best path with the endpoint that it leads to, whose IP rdma_cm needs too. */
static struct destination resolve(const char *host, uint16_t port)
{
	struct ibarp_record addresses[MAX_RECORDS], paths[MAX_RECORDS];
	int address_count = lookup("", host, "v=ib1", addresses);
	int path_count = lookup("_path.", host, "v=ibpath1", paths);
	struct sockaddr_in ip = { .sin_family = AF_INET, .sin_port = htobe16(port) };

	for (struct ibarp_record *p = paths; p < paths + path_count; p++)
		for (struct ibarp_record *a = addresses; a < addresses + address_count; a++)
			if (leads_to(p, a) && find_ipv4(a, &ip.sin_addr))
				return (struct destination){ *a, *p, ip };
	errx(1, "%s has no IPv4 endpoint that this host reaches", host);
}

/* Binding to the interface's IP makes rdma_cm use the port that the path starts from. */
static struct sockaddr_in interface_ip(const char *interface)
{
	struct ifaddrs *all;

	CHECK(getifaddrs(&all));
	for (struct ifaddrs *i = all; i; i = i->ifa_next)
		if (i->ifa_addr && i->ifa_addr->sa_family == AF_INET && strcmp(i->ifa_name, interface) == 0) {
			struct sockaddr_in ip = *(struct sockaddr_in *)i->ifa_addr;

			freeifaddrs(all);
			return ip;
		}
	errx(1, "%s has no IPv4 address", interface);
}

/* Rebuilds the PathRecord that the SA gave to ibarp. */
static struct ibv_path_data path_data(const struct ibarp_record *path)
{
	return (struct ibv_path_data){
		.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
		.path = {
			.sgid = gid(path, "sgid"),
			.dgid = gid(path, "dgid"),
			.slid = htobe16(number(path, "slid")),
			.dlid = htobe16(number(path, "dlid")),
			.pkey = htobe16(number(path, "pkey")),
			.flowlabel_hoplimit = htobe32(number(path, "flow") << 8 | number(path, "hop")),
			.tclass = number(path, "tclass"),
			.reversible_numpath = REVERSIBLE | 1,
			.qosclass_sl = htobe16(number(path, "sl")),
			.mtu = EXACTLY | mtu(path),
			.rate = EXACTLY | rate(path),
			.packetlifetime = EXACTLY | number(path, "life"),
		},
	};
}

/* Setting the path stands in for rdma_resolve_route, which would ask the SA. */
static void set_route(struct rdma_cm_id *id, struct destination *to)
{
	struct sockaddr_in from = interface_ip(field(&to->address, "via"));
	struct ibv_path_data data = path_data(&to->path);

	CHECK(rdma_resolve_addr(id, (struct sockaddr *)&from, (struct sockaddr *)&to->ip, TIMEOUT_MS));
	await_event(id, RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK(rdma_set_option(id, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &data, sizeof(data)));
	await_event(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

static struct window connect_to_peer(struct rdma_cm_id *id)
{
	struct window window;

	CHECK(rdma_connect(id, &(struct rdma_conn_param){ .retry_count = 7 }));
	struct rdma_cm_event *event = next_event(id, RDMA_CM_EVENT_ESTABLISHED);
	if (event->param.conn.private_data_len < sizeof(window))
		errx(1, "the peer did not say where to write");
	memcpy(&window, event->param.conn.private_data, sizeof(window));
	CHECK(rdma_ack_cm_event(event));
	return window;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: rc_write HOST PORT MESSAGE");
	char *message = message_argument(argv[3]);
	struct destination to = resolve(argv[1], port_argument(argv[2]));

	struct rdma_cm_id *id = create_id();
	set_route(id, &to);
	create_rc_qp(id);
	struct window window = connect_to_peer(id);

	struct ibv_mr *mr = need(ibv_reg_mr(id->pd, message, strlen(message), 0), "ibv_reg_mr");
	struct ibv_sge sge = { (uintptr_t)mr->addr, mr->length, mr->lkey };
	struct ibv_send_wr *failed, write = {
		.opcode = IBV_WR_RDMA_WRITE, .sg_list = &sge, .num_sge = 1,
		.wr.rdma = { .remote_addr = be64toh(window.address), .rkey = be32toh(window.rkey) },
	};

	CHECK(ibv_post_send(id->qp, &write, &failed));
	await_completion(id->send_cq);
	CHECK(rdma_disconnect(id));
	printf("wrote %zu bytes to LID %lu\n", mr->length, number(&to.path, "dlid"));
	return 0;
}
