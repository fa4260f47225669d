/* Checks that any reply is either refused, or gives an answer that is packed without overrunning the buffer.
 * The input's first two bytes choose the buffer's alignment and size. The rest is the reply. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "../../pack.h"

static void check_hostent(const struct host *host, struct buffer buffer)
{
	struct hostent result;
	if (!pack_hostent(host, buffer, &result))
		return;
	assert(strcmp(result.h_name, host->name) == 0);
	assert(!result.h_aliases[0]);
	assert(!result.h_addr_list[host->answer.count]);
	for (size_t i = 0; i < host->answer.count; i++)
		assert(memcmp(result.h_addr_list[i], host->answer.addresses[i].bytes, (size_t)result.h_length) == 0);
}

static void check_tuples(const struct host *host, struct buffer buffer)
{
	struct gaih_addrtuple *tuple = NULL;
	if (!pack_tuples(host, buffer, &tuple))
		return;
	for (size_t i = 0; i < host->answer.count; i++) {
		assert(strcmp(tuple->name, host->name) == 0);
		assert(memcmp(tuple->addr, host->answer.addresses[i].bytes, NS_IN6ADDRSZ) == 0);
		tuple = tuple->next;
	}
	assert(!tuple);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 2)
		return 0;
	const size_t offset = data[0] % 8;
	const size_t room = data[1];
	const uint8_t *reply = data + 2;
	size -= 2;

	struct host host = {.name = "node02.ib.internal", .answer.ttl = INT32_MAX};
	struct query query;
	const bool made = query_make(&query, host.name, ns_t_a);
	assert(made);
	memset(query.bytes, 0, NS_INT16SZ); /* The fuzzer could not match a random ID. */
	if (reply_is_for(&query, reply, size))
		assert(size >= query.length);

	if (reply_read(reply, size, &host.answer) != FOUND) {
		assert(host.answer.count == 0);
		return 0;
	}
	assert(host.answer.ttl >= 0);
	if (host.answer.count == 0) {
		char pointer[NAME_SIZE];
		const bool has_valid_pointer = name_copy(pointer, host.answer.pointer);
		assert(has_valid_pointer);
		return 0;
	}
	char *memory = malloc(offset + room);
	const struct buffer buffer = {memory + offset, room};
	check_hostent(&host, buffer);
	check_tuples(&host, buffer);
	free(memory);
	return 0;
}
