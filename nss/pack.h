/* Writes a host into the buffer that libc provides. Each function returns false if the buffer is too small. */
#pragma once

#include <netdb.h>
#include <nss.h>

#include "lookup.h"

/* The part of the buffer that is still free. */
struct buffer {
	char *next;
	size_t left;
};

/* The host must have at least one address, and all its addresses must be of one family. */
bool pack_hostent(const struct host *host, struct buffer buffer, struct hostent *result);

/* Makes a linked list of the addresses. If libc has set *result, the list's first tuple is written there. */
bool pack_tuples(const struct host *host, struct buffer buffer, struct gaih_addrtuple **result);
