/* One round of queries to the server. */
#pragma once

#include "config.h"
#include "message.h"

enum { MAX_TYPES = 2 };

struct question {
	char name[NAME_SIZE];
	ns_type types[MAX_TYPES];
	size_t type_count;
};

/* Asks for all the types at once, as libc's DNS does. res_nsend cannot, and takes a round trip for each. */
enum outcome exchange(const union server *server, const struct question *question, int timeout_ms, struct answer *answer);
