/* Any file either has a problem on one of its lines, or gives settings that a lookup can use. */
#include <assert.h>
#include <stdint.h>
#include <string.h>

#include "../../config.h"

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

	assert(config.server.any.sa_family == AF_INET || config.server.any.sa_family == AF_INET6);
	assert(config.server.v4.sin_port != 0);
	assert(config.zone_count >= 1 && config.zone_count <= MAX_ZONES);
	for (int i = 0; i < config.zone_count; i++) {
		char copy[NAME_SIZE], host[NAME_SIZE];
		assert(name_copy(copy, config.zones[i]) && strcmp(copy, config.zones[i]) == 0);
		assert(!name_join(host, "node02", copy) || config_has_name(&config, host));
	}
	return 0;
}
