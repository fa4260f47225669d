/* Sends one datagram to a published service, knowing nothing but what DNS says. */
#include "fields.h"
#include "ud.h"

struct destination {
	struct ibarp_record service, path;
};

/* Pairs the service's best endpoint that this host reaches with the path to it. */
static struct destination resolve(const char *name, const char *host)
{
	struct ibarp_record services[MAX_RECORDS], paths[MAX_RECORDS];
	char prefix[NS_MAXDNAME];

	snprintf(prefix, sizeof(prefix), "_%s._rdma.", name);
	int service_count = lookup(prefix, host, "v=ibsvc1", services);
	int path_count = lookup("_path.", host, "v=ibpath1", paths);

	for (struct ibarp_record *s = services; s < services + service_count; s++)
		for (struct ibarp_record *p = paths; p < paths + path_count; p++)
			if (ibarp_field(s, "qpn") && leads_to(p, s))
				return (struct destination){ *s, *p };
	errx(1, "%s on %s has no queue pair that this host reaches", name, host);
}

static struct ibv_ah *create_ah(struct ibv_pd *pd, struct port port, const struct ibarp_record *path)
{
	struct ibv_ah_attr attr = {
		.port_num = port.number,
		.dlid = number(path, "dlid"),
		.sl = number(path, "sl"),
		.static_rate = rate(path),
		.is_global = 1, /* virtual functions can share a LID, and differ only by GID */
		.grh = {
			.dgid = gid(path, "dgid"),
			.sgid_index = port.gid_index,
			.flow_label = number(path, "flow"),
			.hop_limit = number(path, "hop"),
			.traffic_class = number(path, "tclass"),
		},
	};

	return need(ibv_create_ah(pd, &attr), "ibv_create_ah");
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: ud_send SERVICE HOST MESSAGE");
	char *message = message_argument(argv[3]);
	struct destination to = resolve(argv[1], argv[2]);
	uint32_t qpn = number(&to.service, "qpn"), qkey = number(&to.service, "qkey");

	struct port port = open_port(gid(&to.path, "sgid"));
	struct ibv_qp *qp = create_ud_qp(port, number(&to.path, "pkey"), qkey);
	struct ibv_mr *mr = need(ibv_reg_mr(qp->pd, message, strlen(message), 0), "ibv_reg_mr");
	struct ibv_sge sge = { (uintptr_t)mr->addr, mr->length, mr->lkey };
	struct ibv_send_wr *failed, send = {
		.opcode = IBV_WR_SEND, .sg_list = &sge, .num_sge = 1,
		.wr.ud = { .ah = create_ah(qp->pd, port, &to.path), .remote_qpn = qpn, .remote_qkey = qkey },
	};

	CHECK(ibv_post_send(qp, &send, &failed));
	await_completion(qp->send_cq);
	printf("sent %zu bytes to LID %lu, QPN 0x%06x\n", mr->length, number(&to.path, "dlid"), qpn);
	return 0;
}
