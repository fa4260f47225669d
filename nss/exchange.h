/* Sends a lookup's queries to the server, and collects the replies. */
#pragma once

#include "config.h"
#include "message.h"

enum {
	/* A lookup asks for A and AAAA at most. That is also the most that one connection to the socket carries. */
	MAX_TYPES = 2,
	/* The pause before a server that was busy or absent is tried again. */
	RETRY_PAUSE_MS = 20,
};

struct question {
	char name[NAME_SIZE];
	ns_type types[MAX_TYPES];
	size_t type_count;
};

/* Asks for all the types at once, so that a lookup takes one round trip. */
enum outcome exchange(const union server *server, const struct question *question, int timeout_ms,
		      struct answer *answer);
