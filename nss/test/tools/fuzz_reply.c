/* Any reply is either turned away, or gives an answer that is laid out within a buffer of any size and alignment.
 * The input is two bytes that choose the buffer, and then the reply. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "../../pack.h"

static void check_hostent(const struct host *host, struct buffer buffer)
{
	struct hostent result;
	if (!pack_hostent(host, buffer, &result))
		return;
	assert(strcmp(result.h_name, host->name) == 0 && !result.h_aliases[0] && !result.h_addr_list[host->answer.count]);
	for (size_t i = 0; i < host->answer.count; i++)
		assert(memcmp(result.h_addr_list[i], host->answer.addresses[i].bytes, (size_t)result.h_length) == 0);
}

static void check_tuples(const struct host *host, struct buffer buffer)
{
	struct gaih_addrtuple *tuple = NULL;
	if (!pack_tuples(host, buffer, &tuple))
		return;
	for (size_t i = 0; i < host->answer.count; i++, tuple = tuple->next)
		assert(strcmp(tuple->name, host->name) == 0 && memcmp(tuple->addr, host->answer.addresses[i].bytes, NS_IN6ADDRSZ) == 0);
	assert(!tuple);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 2)
		return 0;
	const size_t offset = data[0] % 8, room = data[1];
	const uint8_t *reply = data + 2;
	size -= 2;

	struct host host = {.name = "node02.ib.internal", .answer.ttl = INT32_MAX};
	struct query query;
	assert(query_make(&query, host.name, ns_t_a));
	memset(query.bytes, 0, NS_INT16SZ); /* the ID is random */
	assert(!reply_is_for(&query, reply, size) || size >= query.length);

	if (reply_read(reply, size, &host.answer) != FOUND) {
		assert(host.answer.count == 0);
		return 0;
	}
	char pointer[NAME_SIZE];
	assert(host.answer.ttl >= 0 && (host.answer.count > 0 || name_copy(pointer, host.answer.pointer)));
	if (host.answer.count > 0) {
		char *memory = malloc(offset + room);
		check_hostent(&host, (struct buffer){memory + offset, room});
		check_tuples(&host, (struct buffer){memory + offset, room});
		free(memory);
	}
	return 0;
}
