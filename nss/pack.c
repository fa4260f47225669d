#include "pack.h"

#include <stdalign.h>
#include <string.h>

static void *take(struct buffer *buffer, size_t size)
{
	const size_t padding = -(uintptr_t)buffer->next % alignof(void *);
	if (padding + size > buffer->left)
		return NULL;
	char *taken = buffer->next + padding;
	buffer->next = taken + size;
	buffer->left -= padding + size;
	return taken;
}

static char *take_name(struct buffer *buffer, const struct host *host)
{
	const size_t size = strlen(host->name) + 1;
	char *name = take(buffer, size);
	return name ? memcpy(name, host->name, size) : NULL;
}

bool pack_hostent(const struct host *host, struct buffer buffer, struct hostent *result)
{
	const struct answer *answer = &host->answer;
	const int family = answer->addresses[0].family;
	const size_t size = address_size(family);
	char **list = take(&buffer, (answer->count + 1) * sizeof *list);
	char *bytes = take(&buffer, answer->count * size);
	char *name = take_name(&buffer, host);
	if (!list || !bytes || !name)
		return false;

	for (size_t i = 0; i < answer->count; i++)
		list[i] = memcpy(bytes + i * size, answer->addresses[i].bytes, size);
	list[answer->count] = NULL;
	*result = (struct hostent){
		.h_name = name,
		.h_aliases = &list[answer->count],
		.h_addrtype = family,
		.h_length = (int)size,
		.h_addr_list = list,
	};
	return true;
}

bool pack_tuples(const struct host *host, struct buffer buffer, struct gaih_addrtuple **result)
{
	const struct answer *answer = &host->answer;
	struct gaih_addrtuple *tuples = take(&buffer, answer->count * sizeof *tuples);
	char *name = take_name(&buffer, host);
	if (!tuples || !name)
		return false;

	/* IPv4 goes first, whichever reply came first. */
	const int families[] = {AF_INET, AF_INET6};
	size_t packed = 0;
	for (size_t f = 0; f < sizeof families / sizeof *families; f++) {
		for (size_t i = 0; i < answer->count; i++) {
			if (answer->addresses[i].family != families[f])
				continue;
			struct gaih_addrtuple *tuple = &tuples[packed++];
			*tuple = (struct gaih_addrtuple){.next = packed < answer->count ? tuple + 1 : NULL, .name = name, .family = families[f]};
			memcpy(tuple->addr, answer->addresses[i].bytes, sizeof tuple->addr);
		}
	}
	if (*result)
		**result = tuples[0];
	else
		*result = tuples;
	return true;
}
