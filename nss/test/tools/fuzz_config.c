/* Checks that any file either has a problem on one of its lines, or gives settings that a lookup can use. */
#include <assert.h>
#include <stdint.h>
#include <string.h>

#include "../../config.h"

static void check_server(const union server *server)
{
	switch (server->any.sa_family) {
	case AF_UNIX:
		assert(strcmp(server->local.sun_path, SOCKET_PATH) == 0);
		break;
	case AF_INET:
		assert(server->v4.sin_port != 0);
		break;
	default:
		assert(server->any.sa_family == AF_INET6);
		assert(server->v6.sin6_port != 0);
	}
}

static void check_zone(const struct config *config, const char *zone)
{
	char copy[NAME_SIZE];
	const bool is_valid = name_copy(copy, zone);
	assert(is_valid);
	assert(strcmp(copy, zone) == 0);

	char host[NAME_SIZE];
	if (name_join(host, "node02", zone))
		assert(config_has_name(config, host));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *file = fmemopen((void *)data, size, "r");
	assert(file);
	struct config config;
	int line;
	const char *problem = config_parse(&config, file, &line);
	(void)fclose(file);
	if (problem) {
		assert(line >= 1 && (size_t)line <= size);
		return 0;
	}

	check_server(&config.server);
	assert(config.zone_count >= 1 && config.zone_count <= MAX_ZONES);
	for (int i = 0; i < config.zone_count; i++)
		check_zone(&config, config.zones[i]);
	return 0;
}
