/* Publishes a datagram queue pair under a name, and checks the first datagram that comes. */
#include <sys/socket.h>
#include <sys/un.h>

#include "ud.h"

enum { QKEY = 0x11111111 };

static FILE *open_attribute(const char *interface, const char *attribute)
{
	char path[128];

	snprintf(path, sizeof(path), "/sys/class/net/%s/%s", interface, attribute);
	return need(fopen(path, "r"), path);
}

/* The GID follows the first four bytes of an IPoIB hardware address. */
static union ibv_gid interface_gid(const char *interface)
{
	FILE *file = open_attribute(interface, "address");
	union ibv_gid gid;

	CHECK(fseek(file, strlen("80:00:00:48"), SEEK_SET));
	for (size_t i = 0; i < sizeof(gid.raw); i++)
		if (fscanf(file, ":%2hhx", &gid.raw[i]) != 1)
			errx(1, "%s is not an IPoIB interface", interface);
	fclose(file);
	return gid;
}

static uint16_t interface_pkey(const char *interface)
{
	FILE *file = open_attribute(interface, "pkey");
	uint16_t pkey;

	if (fscanf(file, "%hx", &pkey) != 1)
		errx(1, "%s has no P_Key", interface);
	fclose(file);
	return pkey;
}

/* The service lasts while the connection is open, so that is never closed. */
static void publish(const char *name, const char *interface, uint32_t qpn)
{
	const char *path = getenv("IBARP_SOCKET");
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	char reply[1024];

	if (strpbrk(name, "\"\\") || strpbrk(interface, "\"\\"))
		errx(2, "a name cannot hold a quote or a backslash");
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path && *path ? path : "/run/ibarp/control.sock");
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)))
		err(1, "no ibarp server at %s", address.sun_path);

	dprintf(fd, "{\"v\":1,\"op\":\"publish\",\"interface\":\"%s\","
		"\"service\":{\"name\":\"%s\",\"qpn\":\"0x%x\",\"qkey\":\"0x%x\"}}\n", interface, name, qpn, QKEY);
	if (!fgets(reply, sizeof(reply), need(fdopen(fd, "r"), "fdopen")))
		errx(1, "the ibarp server hung up");
	if (!strstr(reply, "\"holding\":true"))
		errx(1, "ibarp refused the service: %s", strtok(reply, "\n"));
}

int main(int argc, char **argv)
{
	static struct {
		struct ibv_grh header; /* every datagram arrives after room for one */
		char message[MAX_MESSAGE];
	} buffer;

	if (argc != 4)
		errx(2, "usage: ud_recv SERVICE INTERFACE MESSAGE");
	const char *name = argv[1], *interface = argv[2], *expected = message_argument(argv[3]);

	struct ibv_qp *qp = create_ud_qp(open_port(interface_gid(interface)), interface_pkey(interface), QKEY);
	struct ibv_mr *mr = need(ibv_reg_mr(qp->pd, &buffer, sizeof(buffer), IBV_ACCESS_LOCAL_WRITE), "ibv_reg_mr");
	struct ibv_sge sge = { (uintptr_t)mr->addr, mr->length, mr->lkey };
	struct ibv_recv_wr *failed, receive = { .sg_list = &sge, .num_sge = 1 };

	CHECK(ibv_post_recv(qp, &receive, &failed));
	publish(name, interface, qp->qp_num);
	say_ready();

	struct ibv_wc wc = await_completion(qp->recv_cq);
	return check_received(buffer.message, wc.byte_len - sizeof(buffer.header), expected);
}
