#include "pack.h"

#include <stdalign.h>
#include <string.h>

/* Takes memory that is aligned for a pointer. Returns NULL if there is no room. */
static void *allocate(struct buffer *buffer, size_t size)
{
	const size_t misalignment = (uintptr_t)buffer->next % alignof(void *);
	const size_t padding = misalignment ? alignof(void *) - misalignment : 0;
	if (padding + size > buffer->left)
		return NULL;
	char *memory = buffer->next + padding;
	buffer->next = memory + size;
	buffer->left -= padding + size;
	return memory;
}

static char *copy_name(struct buffer *buffer, const struct host *host)
{
	const size_t size = strlen(host->name) + 1;
	char *name = allocate(buffer, size);
	if (name)
		memcpy(name, host->name, size);
	return name;
}

bool pack_hostent(const struct host *host, struct buffer buffer, struct hostent *result)
{
	const struct answer *answer = &host->answer;
	const int family = answer->addresses[0].family;
	const size_t size = address_size(family);
	char **list = allocate(&buffer, (answer->count + 1) * sizeof *list);
	char *bytes = allocate(&buffer, answer->count * size);
	char *name = copy_name(&buffer, host);
	if (!list || !bytes || !name)
		return false;

	for (size_t i = 0; i < answer->count; i++) {
		list[i] = bytes + i * size;
		memcpy(list[i], answer->addresses[i].bytes, size);
	}
	list[answer->count] = NULL;
	*result = (struct hostent){
		.h_name = name,
		.h_aliases = &list[answer->count], /* The list's closing NULL serves as an empty list. */
		.h_addrtype = family,
		.h_length = (int)size,
		.h_addr_list = list,
	};
	return true;
}

/* Writes a tuple for each address of one family, and returns their number. */
static size_t write_tuples(struct gaih_addrtuple *tuples, const struct answer *answer, int family, char *name)
{
	size_t written = 0;
	for (size_t i = 0; i < answer->count; i++) {
		if (answer->addresses[i].family != family)
			continue;
		struct gaih_addrtuple *tuple = &tuples[written];
		*tuple = (struct gaih_addrtuple){.name = name, .family = family};
		memcpy(tuple->addr, answer->addresses[i].bytes, sizeof tuple->addr);
		written++;
	}
	return written;
}

bool pack_tuples(const struct host *host, struct buffer buffer, struct gaih_addrtuple **result)
{
	const struct answer *answer = &host->answer;
	struct gaih_addrtuple *tuples = allocate(&buffer, answer->count * sizeof *tuples);
	char *name = copy_name(&buffer, host);
	if (!tuples || !name)
		return false;

	/* IPv4 goes first, whichever reply came first. */
	const size_t ipv4_count = write_tuples(tuples, answer, AF_INET, name);
	write_tuples(tuples + ipv4_count, answer, AF_INET6, name);
	for (size_t i = 1; i < answer->count; i++)
		tuples[i - 1].next = &tuples[i];

	if (*result)
		**result = tuples[0];
	else
		*result = tuples;
	return true;
}
