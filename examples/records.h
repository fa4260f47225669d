/* Reads ibarp's TXT records through libc's resolver. docs/records.md has the formats. */
#pragma once

#include <arpa/inet.h>
#include <netdb.h>
#include <resolv.h>

#include "common.h"

enum { MAX_RECORDS = 64 };

/* Each field is "key=value" and ends with a NUL. */
struct record {
	char fields[256];
	size_t length;
};

/* Returns a field's value, or NULL if it was left out because the server does not know it. */
static inline const char *find_field(const struct record *r, const char *key)
{
	size_t n = strlen(key);

	for (const char *f = r->fields; f < r->fields + r->length; f += strlen(f) + 1)
		if (strncmp(f, key, n) == 0 && f[n] == '=')
			return f + n + 1;
	return NULL;
}

static inline const char *field(const struct record *r, const char *key)
{
	const char *value = find_field(r, key);

	if (!value)
		errx(1, "the %s record has no %s", r->fields, key);
	return value;
}

/* Numbers are decimal, or hex after 0x. */
static inline unsigned long number(const struct record *r, const char *key)
{
	return strtoul(field(r, key), NULL, 0);
}

static inline union ibv_gid gid(const struct record *r, const char *key)
{
	union ibv_gid g;

	if (inet_pton(AF_INET6, field(r, key), g.raw) != 1)
		errx(1, "the %s record has a bad %s", r->fields, key);
	return g;
}

static inline enum ibv_rate rate(const struct record *path)
{
	int mbps = strtod(field(path, "rate"), NULL) * 1000;

	/* Verbs counts raw bits, which from FDR on are a few percent more than the rate's name. */
	for (enum ibv_rate r = IBV_RATE_2_5_GBPS; ibv_rate_to_mbps(r) > 0; r++)
		if (ibv_rate_to_mbps(r) >= mbps && ibv_rate_to_mbps(r) <= mbps * 1.065)
			return r;
	errx(1, "this rdma-core knows no rate of %d Mb/s", mbps);
}

/* Returns the PathRecord's code for a path's MTU. The last two are Omni-Path's. */
static inline uint8_t mtu(const struct record *path)
{
	static const unsigned long bytes[] = { 256, 512, 1024, 2048, 4096, 8192, 10240 };

	for (size_t i = 0; i < sizeof(bytes) / sizeof(*bytes); i++)
		if (bytes[i] == number(path, "mtu"))
			return IBV_MTU_256 + i;
	errx(1, "no MTU is %s bytes", field(path, "mtu"));
}

/* Reports whether a path ends at the endpoint of an address or service record. */
static inline bool leads_to(const struct record *path, const struct record *endpoint)
{
	return find_field(endpoint, "pkey") && strcmp(field(path, "dgid"), field(endpoint, "gid")) == 0 &&
	       same_partition(number(path, "pkey"), number(endpoint, "pkey"));
}

/* Takes a TXT record's first string, if it is of the given format. */
static inline bool read_record(const ns_rr *rr, const char *format, struct record *r)
{
	const unsigned char *data = ns_rr_rdata(*rr);

	if (ns_rr_type(*rr) != ns_t_txt || ns_rr_rdlen(*rr) == 0 || data[0] >= ns_rr_rdlen(*rr))
		return false;
	r->length = data[0];
	for (size_t i = 0; i < r->length; i++)
		r->fields[i] = data[1 + i] == ' ' ? '\0' : data[1 + i];
	r->fields[r->length] = '\0';
	return strcmp(r->fields, format) == 0;
}

static inline int by_pref(const void *a, const void *b)
{
	return (int)number(a, "pref") - (int)number(b, "pref");
}

/* Finds the records at the name that prefix and host make, best first, and returns their number, which is never 0. */
static inline int lookup(const char *prefix, const char *host, const char *format, struct record records[MAX_RECORDS])
{
	static unsigned char answer[NS_MAXMSG];
	char name[NS_MAXDNAME];
	ns_msg message;
	ns_rr rr;
	int count = 0;

	snprintf(name, sizeof(name), "%s%s", prefix, host);
	int length = res_query(name, ns_c_in, ns_t_txt, answer, sizeof(answer));
	if (length < 0)
		errx(1, "%s: %s", name, h_errno == HOST_NOT_FOUND || h_errno == NO_DATA ? "not found" : "no answer: try again");
	CHECK(ns_initparse(answer, length, &message));

	for (int i = 0; i < ns_msg_count(message, ns_s_an) && count < MAX_RECORDS; i++) {
		CHECK(ns_parserr(&message, ns_s_an, i, &rr));
		count += read_record(&rr, format, &records[count]);
	}
	if (count == 0)
		errx(1, "%s has no %s record", name, format);
	qsort(records, count, sizeof(*records), by_pref);
	return count;
}
