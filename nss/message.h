/* DNS messages, which libc's resolver writes and reads. */
#pragma once

#include <arpa/nameser.h>
#include <stdint.h>
#include <sys/socket.h>

#include "name.h"

/* In rising order of weight: of the outcomes of an A and an AAAA query, the later here counts. */
enum outcome {
	NO_SUCH_NAME,
	NO_RECORDS,
	WRONG_ZONE, /* REFUSED */
	NO_REPLY,
	NO_SERVER, /* nothing listens */
	NO_SOCKET, /* as in a sandbox */
	TROUBLE, /* SERVFAIL, or a reply that makes no sense */
	FOUND,
};

struct query {
	uint8_t bytes[NS_HFIXEDSZ + NS_MAXCDNAME + NS_QFIXEDSZ];
	size_t length;
};

/* More than two replies of NS_PACKETSZ can hold. */
enum { MAX_ADDRESSES = 64 };

struct address {
	int family;
	uint8_t bytes[NS_IN6ADDRSZ];
};

struct answer {
	struct address addresses[MAX_ADDRESSES];
	size_t count;
	char pointer[NAME_SIZE]; /* the first PTR record's */
	int32_t ttl; /* the least */
};

static inline size_t address_size(int family)
{
	return family == AF_INET ? NS_INADDRSZ : NS_IN6ADDRSZ;
}

bool query_make(struct query *query, const char *name, ns_type type);

bool reply_is_for(const struct query *query, const uint8_t *reply, size_t length);

/* Adds a reply's records to the answer, if the outcome is FOUND. */
enum outcome reply_read(const uint8_t *reply, size_t length, struct answer *answer);
