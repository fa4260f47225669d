/* Turns records into the values that verbs wants. These short programs end at any failure. */
#pragma once

#include <arpa/inet.h>

#include "common.h"
#include "records.h"

enum { MAX_RECORDS = 64 };

/* Finds the records at the name that prefix and host make, best first, and returns their number. */
static inline int lookup(const char *prefix, const char *host, const char *format, struct ibarp_record records[MAX_RECORDS])
{
	char name[NS_MAXDNAME];

	if (snprintf(name, sizeof(name), "%s%s", prefix, host) >= (int)sizeof(name))
		errx(2, "the name is too long");
	int count = ibarp_lookup(name, format, records, MAX_RECORDS);
	if (count < 0)
		errx(1, "%s: %s", name, ibarp_strerror(count));
	return count;
}

static inline const char *field(const struct ibarp_record *r, const char *key)
{
	const char *value = ibarp_field(r, key);

	if (!value)
		errx(1, "the %s record has no %s", r->fields, key);
	return value;
}

/* Numbers are decimal, or hex after 0x. */
static inline unsigned long number(const struct ibarp_record *r, const char *key)
{
	return strtoul(field(r, key), NULL, 0);
}

static inline union ibv_gid gid(const struct ibarp_record *r, const char *key)
{
	union ibv_gid g;

	if (inet_pton(AF_INET6, field(r, key), g.raw) != 1)
		errx(1, "the %s record has a bad %s", r->fields, key);
	return g;
}

static inline enum ibv_rate rate(const struct ibarp_record *path)
{
	int mbps = strtod(field(path, "rate"), NULL) * 1000;

	/* Verbs counts raw bits, which from FDR on are a few percent more than the rate's name. */
	for (enum ibv_rate r = IBV_RATE_2_5_GBPS; ibv_rate_to_mbps(r) > 0; r++)
		if (ibv_rate_to_mbps(r) >= mbps && ibv_rate_to_mbps(r) <= mbps * 1.065)
			return r;
	errx(1, "this rdma-core knows no rate of %d Mb/s", mbps);
}

/* Returns the PathRecord's code for a path's MTU. The last two are Omni-Path's. */
static inline uint8_t mtu(const struct ibarp_record *path)
{
	static const unsigned long bytes[] = { 256, 512, 1024, 2048, 4096, 8192, 10240 };

	for (size_t i = 0; i < sizeof(bytes) / sizeof(*bytes); i++)
		if (bytes[i] == number(path, "mtu"))
			return IBV_MTU_256 + i;
	errx(1, "no MTU is %s bytes", field(path, "mtu"));
}

/* Reports whether a path ends at the endpoint of an address or service record. */
static inline bool leads_to(const struct ibarp_record *path, const struct ibarp_record *endpoint)
{
	return ibarp_field(endpoint, "pkey") && strcmp(field(path, "dgid"), field(endpoint, "gid")) == 0 &&
	       same_partition(number(path, "pkey"), number(endpoint, "pkey"));
}
