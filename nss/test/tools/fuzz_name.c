/* Checks that any name that a program gives is either refused, or goes into a query unchanged. */
#include <assert.h>
#include <fnmatch.h>
#include <resolv.h>
#include <stdlib.h>
#include <string.h>

#include "../../message.h"

static void check_only_a_last_dot_is_dropped(const char *name, const char *copy)
{
	const size_t length = strlen(copy);
	assert(strncmp(name, copy, length) == 0);
	const char *dropped = name + length;
	assert(strcmp(dropped, "") == 0 || strcmp(dropped, ".") == 0);
}

static void check_query(const char *name)
{
	struct query query;
	const bool made = query_make(&query, name, ns_t_a);
	assert(made);
	char sent[NS_MAXDNAME];
	const int length = dn_expand(query.bytes, query.bytes + query.length, query.bytes + NS_HFIXEDSZ, sent, sizeof sent);
	assert(length > 0);
	assert(strcmp(sent, name) == 0);
}

static void check_zone(const char *name)
{
	const bool is_below = fnmatch("*.ib.internal", name, FNM_CASEFOLD) == 0;
	const bool is_apex = strcasecmp(name, "ib.internal") == 0;
	assert(name_in_zone(name, "ib.internal") == (is_below || is_apex));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *name = strndup((const char *)data, size);
	assert(name);
	char copy[NAME_SIZE];
	if (name_copy(copy, name)) {
		check_only_a_last_dot_is_dropped(name, copy);
		check_query(copy);
		check_zone(copy);
	}
	free(name);
	return 0;
}
