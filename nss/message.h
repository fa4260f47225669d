/* Writes DNS queries and reads the replies, with the help of libc's resolver. */
#pragma once

#include <arpa/nameser.h>
#include <stdint.h>
#include <sys/socket.h>

#include "name.h"

/* What became of a query. If an A and an AAAA query differ, the outcome that is later in this list counts. */
enum outcome {
	NO_SUCH_NAME,
	NO_RECORDS,
	/* The server said REFUSED. */
	WRONG_ZONE,
	NO_REPLY,
	/* Nothing listens at the server's address. */
	NO_SERVER,
	/* This process cannot open a socket or connect it, as in a sandbox. */
	NO_ACCESS,
	/* The server said SERVFAIL, or its reply makes no sense. */
	SERVER_FAILED,
	FOUND,
};

struct query {
	uint8_t bytes[NS_HFIXEDSZ + NS_MAXCDNAME + NS_QFIXEDSZ];
	size_t length;
};

/* Two replies of 512 bytes hold fewer addresses than this. */
enum { MAX_ADDRESSES = 64 };

struct address {
	int family;
	uint8_t bytes[NS_IN6ADDRSZ];
};

/* The records of a lookup's replies. */
struct answer {
	struct address addresses[MAX_ADDRESSES];
	size_t count;
	/* The name in the first PTR record. */
	char pointer[NAME_SIZE];
	/* The shortest TTL. */
	int32_t ttl;
};

static inline size_t address_size(int family)
{
	return family == AF_INET ? NS_INADDRSZ : NS_IN6ADDRSZ;
}

bool query_make(struct query *query, const char *name, ns_type type);

/* Reports whether a packet is a response with the query's ID and question. */
bool reply_is_for(const struct query *query, const uint8_t *reply, size_t length);

/* Returns a reply's outcome. If that is FOUND, it has added the reply's records to the answer. */
enum outcome reply_read(const uint8_t *reply, size_t length, struct answer *answer);
