/* Any name that a program gives is either turned away, or goes into a query just as it is. */
#include <assert.h>
#include <fnmatch.h>
#include <resolv.h>
#include <stdlib.h>
#include <string.h>

#include "../../message.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *name = strndup((const char *)data, size), copy[NAME_SIZE], sent[NS_MAXDNAME];
	assert(name);
	if (name_copy(copy, name)) {
		const size_t length = strlen(copy);
		assert(strncmp(name, copy, length) == 0 && (!name[length] || strcmp(name + length, ".") == 0));
		struct query query;
		assert(query_make(&query, copy, ns_t_a));
		assert(dn_expand(query.bytes, query.bytes + query.length, query.bytes + NS_HFIXEDSZ, sent, sizeof sent) > 0);
		assert(strcmp(sent, copy) == 0);
		assert(name_in_zone(copy, "ib.internal") ==
		       (fnmatch("*.ib.internal", copy, FNM_CASEFOLD) == 0 || strcasecmp(copy, "ib.internal") == 0));
	}
	free(name);
	return 0;
}
