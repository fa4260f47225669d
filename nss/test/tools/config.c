/* usage: config FILE...
 * Prints a line for each file, with the settings that the module reads from it, or with what is wrong. */
#include <arpa/inet.h>
#include <ctype.h>
#include <err.h>
#include <stdint.h>

#include "../../config.h"

static void print_zones(const struct config *config)
{
	printf("zone");
	for (int i = 0; i < config->zone_count; i++) {
		putchar(' ');
		for (const char *c = config->zones[i]; *c; c++)
			putchar(tolower(*c));
	}
}

/* The IP is printed in hex, since programs differ on how to write one of IPv6. */
static void print_ip_and_port(const void *ip, size_t size, in_port_t port)
{
	const uint8_t *bytes = ip;
	for (size_t i = 0; i < size; i++)
		printf("%02x", bytes[i]);
	printf(":%d", ntohs(port));
}

static void print_server(const union server *server)
{
	printf(", server ");
	if (server->any.sa_family == AF_INET)
		print_ip_and_port(&server->v4.sin_addr, sizeof server->v4.sin_addr, server->v4.sin_port);
	else if (server->any.sa_family == AF_INET6)
		print_ip_and_port(&server->v6.sin6_addr, sizeof server->v6.sin6_addr, server->v6.sin6_port);
	else
		printf("%s", server->local.sun_path);
}

static void print_file(const char *path)
{
	FILE *file = fopen(path, "r");
	if (!file)
		err(1, "%s", path);
	struct config config;
	int line_number;
	const char *problem = config_parse(&config, file, &line_number);
	(void)fclose(file);
	if (problem) {
		printf("line %d: %s\n", line_number, problem);
		return;
	}
	print_zones(&config);
	print_server(&config.server);
	printf(", bare_names %s, reverse %s\n", config.bare_names ? "true" : "false", config.reverse ? "true" : "false");
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		print_file(argv[i]);
	return 0;
}
