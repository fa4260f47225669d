// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Linux keeps both the NVMe host and the NVMe target in the first network namespace.
 * A kprobe moves the host's connections to another namespace, so that they cross the fabric.
 */
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <net/net_namespace.h>

#include "simhca.h"

static struct net *host_net;

/* The probed function's first argument is the namespace, and its sixth the calling module's name. */
static int swap_namespace(struct kprobe *probe, struct pt_regs *regs)
{
	const char *caller = (const char *)regs->r9;

	if (caller && !strcmp(caller, "nvme_rdma"))
		regs->di = (unsigned long)host_net;
	return 0;
}

static struct kprobe creation;

void sim_release_nvme_host(void)
{
	if (!host_net)
		return;
	unregister_kprobe(&creation);
	put_net(host_net);
	host_net = NULL;
}

static int set_nvme_host(const char *value, const struct kernel_param *param)
{
	bool moved;
	int err = kstrtobool(value, &moved);

	sim_release_nvme_host();
	if (err || !moved)
		return err;
	host_net = get_net(current->nsproxy->net_ns);
	creation = (struct kprobe) {
		.symbol_name = "__rdma_create_kernel_id",
		.pre_handler = swap_namespace,
	};
	err = register_kprobe(&creation);
	if (err) {
		put_net(host_net);
		host_net = NULL;
	}
	return err;
}
module_param_call(nvme_host, set_nvme_host, NULL, NULL, 0200);
MODULE_PARM_DESC(nvme_host, "1 has NVMe connect from the writer's network namespace; 0 undoes it");
