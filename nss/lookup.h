/* Decides which names and addresses the server is asked about, and what its reply means for the program. */
#pragma once

#include "message.h"

enum verdict {
	ANSWERED,

	/* After these three, no other source is asked: the module's result for a name in its zones is final. */
	ABSENT,
	WITHOUT_ADDRESS,
	TRY_LATER,

	/* After these two, libc asks the next source in nsswitch.conf. */
	NOT_OURS,
	UNAVAILABLE,
};

/* The result of a lookup whose verdict is ANSWERED. */
struct host {
	char name[NAME_SIZE];
	struct answer answer;
};

/* family is AF_INET, AF_INET6 or AF_UNSPEC. */
enum verdict lookup_name(const char *name, int family, struct host *host);

enum verdict lookup_address(const struct address *address, struct host *host);
