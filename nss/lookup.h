/* Decides which names and addresses the server is asked about, and what its word on them is worth. */
#pragma once

#include "message.h"

enum verdict {
	ANSWERED,
	/* The module has the last word on a name in its zones. */
	ABSENT,
	WITHOUT_ADDRESS,
	TRY_LATER,
	/* The next source in nsswitch.conf is asked. */
	NOT_OURS,
	UNAVAILABLE,
};

struct host {
	char name[NAME_SIZE];
	struct answer answer;
};

/* family is AF_INET, AF_INET6 or AF_UNSPEC. */
enum verdict lookup_name(const char *name, int family, struct host *host);

enum verdict lookup_address(const struct address *address, struct host *host);
