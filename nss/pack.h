/* Lays a host out in the caller's buffer. Each function fails if the buffer is too small. */
#pragma once

#include <netdb.h>
#include <nss.h>

#include "lookup.h"

struct buffer {
	char *next;
	size_t left;
};

/* The host has at least one address, and all of one family. */
bool pack_hostent(const struct host *host, struct buffer buffer, struct hostent *result);

/* If *result is not NULL, the first tuple goes there. */
bool pack_tuples(const struct host *host, struct buffer buffer, struct gaih_addrtuple **result);
