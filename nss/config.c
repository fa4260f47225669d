#include "config.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "log.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { DEFAULT_PORT = 1053, REREAD_MS = 1000 };

static char *next_word(char **rest)
{
	return strtok_r(NULL, " \t", rest);
}

static char *only_word(char **rest)
{
	char *word = next_word(rest);
	return word && !next_word(rest) ? word : NULL;
}

static bool parse_zones(struct config *config, char **rest)
{
	config->zone_count = 0;
	for (const char *zone; (zone = next_word(rest));)
		if (config->zone_count == MAX_ZONES || !name_copy(config->zones[config->zone_count++], zone))
			return false;
	return config->zone_count > 0;
}

/* New glibcs give strtoul a symbol that old ones lack. */
static bool parse_port(in_port_t *port, const char *text)
{
	unsigned number = 0;
	for (; *text >= '0' && *text <= '9' && number <= UINT16_MAX; text++)
		number = number * 10 + (unsigned)(*text - '0');
	*port = htons((uint16_t)number);
	return !*text && number > 0 && number <= UINT16_MAX;
}

/* The port must be there: either 53 or 1053 would be a guess. */
static bool parse_server(struct config *config, char **rest)
{
	char *host = only_word(rest);
	char *colon = host ? strrchr(host, ':') : NULL;
	if (!colon)
		return false;
	*colon = '\0';
	union server *server = &config->server;
	if (host[0] != '[' || colon[-1] != ']')
		return inet_pton(AF_INET, host, &server->v4.sin_addr) == 1 && parse_port(&server->v4.sin_port, colon + 1);
	colon[-1] = '\0';
	server->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6};
	return inet_pton(AF_INET6, host + 1, &server->v6.sin6_addr) == 1 && parse_port(&server->v6.sin6_port, colon + 1);
}

static bool parse_switch(bool *on, char **rest)
{
	const char *word = only_word(rest);
	*on = word && name_equal(word, "yes");
	return *on || (word && name_equal(word, "no"));
}

static bool parse_bare_names(struct config *config, char **rest)
{
	return parse_switch(&config->bare_names, rest);
}

static bool parse_reverse(struct config *config, char **rest)
{
	return parse_switch(&config->reverse, rest);
}

static const struct {
	const char *name;
	bool (*parse)(struct config *config, char **rest);
	const char *usage;
} settings[] = {
	{"zone", parse_zones, "zone takes one to four domain names, as in: zone ib.internal"},
	{"server", parse_server, "server takes one IP address with its port, such as 127.0.0.1:1053 or [::1]:1053"},
	{"bare_names", parse_bare_names, "bare_names takes yes or no"},
	{"reverse", parse_reverse, "reverse takes yes or no"},
};

/* seen has a bit for each setting. */
static const char *parse_line(struct config *config, char *line, size_t length, unsigned *seen)
{
	if (strlen(line) != length)
		return "it has a NUL byte, as UTF-16 does: save the file as UTF-8";
	char *end = line + strcspn(line, "\r\n");
	if (end[strspn(end, "\r\n \t")])
		return "it has a carriage return with no line feed: save the file with Unix line endings";
	line[strcspn(line, "#\r\n")] = '\0';
	if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		line += strlen(BYTE_ORDER_MARK);
	for (const char *c = line; *c; c++)
		if (*c & 0x80)
			return "it has a character that is not ASCII, such as a no-break space";

	char *rest;
	const char *name = strtok_r(line, " \t", &rest);
	if (!name)
		return NULL;
	for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
		if (!name_equal(name, settings[i].name))
			continue;
		if (*seen & 1U << i)
			return "an earlier line has the same setting";
		*seen |= 1U << i;
		return settings[i].parse(config, &rest) ? NULL : settings[i].usage;
	}
	return "a line starts with zone, server, bare_names or reverse, and then a space";
}

const char *config_parse(struct config *config, FILE *file, int *line_number)
{
	*config = (struct config){
		.zones = {"ib.internal"},
		.zone_count = 1,
		.server.v4 = {.sin_family = AF_INET, .sin_port = htons(DEFAULT_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}},
		.reverse = true,
	};
	*line_number = 0;
	if (!file)
		return NULL;

	const char *problem = NULL;
	char *line = NULL;
	size_t size = 0;
	unsigned seen = 0;
	do {
		++*line_number;
		ssize_t length = getline(&line, &size, file);
		if (length >= 0)
			problem = parse_line(config, line, (size_t)length, &seen);
		else if (!feof(file))
			problem = strerror(errno);
	} while (!problem && !feof(file));
	free(line);
	return problem;
}

static bool load(struct config *config)
{
	FILE *file = fopen(CONFIG_PATH, "re");
	if (!file && errno != ENOENT) {
		log_fault("cannot read " CONFIG_PATH ": %m");
		return false;
	}
	int line_number;
	const char *problem = config_parse(config, file, &line_number);
	if (file)
		(void)fclose(file);
	if (problem)
		log_fault(CONFIG_PATH ", line %d: %s", line_number, problem);
	return !problem;
}

/* Each thread has its own copy, so there is no lock for a fork to leave held. */
const struct config *config_get(void)
{
	static _Thread_local struct config config;
	static _Thread_local int64_t good_until;
	const int64_t now = now_ms(CLOCK_MONOTONIC);
	if (now >= good_until) {
		if (!load(&config))
			return NULL;
		good_until = now + REREAD_MS;
	}
	return &config;
}

bool config_has_name(const struct config *config, const char *name)
{
	for (int i = 0; i < config->zone_count; i++)
		if (name_in_zone(name, config->zones[i]))
			return true;
	return false;
}
