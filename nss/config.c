#include "config.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "clock.h"
#include "log.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t"

enum { REREAD_MS = 1000 };

static const struct config defaults = {
	.zones = {"ib.internal"},
	.zone_count = 1,
	.server.local = {.sun_family = AF_UNIX, .sun_path = SOCKET_PATH},
};

/* Takes the next word from the rest of a line. Returns NULL at the line's end. */
static char *next_word(char **rest)
{
	return strtok_r(NULL, BLANKS, rest);
}

/* Returns NULL unless exactly one word is left. */
static char *only_word(char **rest)
{
	char *word = next_word(rest);
	if (!word)
		return NULL;
	const char *another = next_word(rest);
	return another ? NULL : word;
}

static bool parse_zones(struct config *config, char **rest)
{
	config->zone_count = 0;
	for (const char *zone = next_word(rest); zone; zone = next_word(rest)) {
		if (config->zone_count == MAX_ZONES)
			return false;
		if (!name_copy(config->zones[config->zone_count], zone))
			return false;
		config->zone_count++;
	}
	return config->zone_count > 0;
}

/* This avoids strtoul, for which a new glibc would link a symbol that old ones lack. */
static bool parse_port(in_port_t *port, const char *text)
{
	unsigned number = 0;
	for (const char *digit = text; *digit; digit++) {
		if (*digit < '0' || *digit > '9')
			return false;
		number = number * 10 + (unsigned)(*digit - '0');
		if (number > UINT16_MAX)
			return false;
	}
	*port = htons((uint16_t)number);
	return number > 0;
}

static bool parse_ipv4(struct sockaddr_in *address, const char *ip, const char *port)
{
	*address = (struct sockaddr_in){.sin_family = AF_INET};
	if (inet_pton(AF_INET, ip, &address->sin_addr) != 1)
		return false;
	return parse_port(&address->sin_port, port);
}

static bool parse_ipv6(struct sockaddr_in6 *address, const char *ip, const char *port)
{
	*address = (struct sockaddr_in6){.sin6_family = AF_INET6};
	if (inet_pton(AF_INET6, ip, &address->sin6_addr) != 1)
		return false;
	return parse_port(&address->sin6_port, port);
}

/* The port is required, because either 53 or 1053 could be meant. */
static bool parse_server(struct config *config, char **rest)
{
	char *address = only_word(rest);
	if (!address)
		return false;
	char *colon = strrchr(address, ':');
	if (!colon)
		return false;
	*colon = '\0';
	const char *port = colon + 1;

	const bool in_brackets = address[0] == '[' && colon[-1] == ']';
	if (!in_brackets)
		return parse_ipv4(&config->server.v4, address, port);
	colon[-1] = '\0';
	return parse_ipv6(&config->server.v6, address + 1, port);
}

static bool parse_yes_or_no(bool *value, char **rest)
{
	const char *word = only_word(rest);
	if (!word)
		return false;
	*value = name_equal(word, "yes");
	return *value || name_equal(word, "no");
}

static bool parse_bare_names(struct config *config, char **rest)
{
	return parse_yes_or_no(&config->bare_names, rest);
}

static bool parse_reverse(struct config *config, char **rest)
{
	return parse_yes_or_no(&config->reverse, rest);
}

static const struct setting {
	const char *name;
	bool (*parse)(struct config *config, char **rest);
	const char *usage;
} settings[] = {
	{"zone", parse_zones, "zone takes one to four domain names, as in: zone ib.internal"},
	{"server", parse_server, "server takes one IP address with its port, such as 127.0.0.1:53 or [::1]:53"},
	{"bare_names", parse_bare_names, "bare_names takes yes or no"},
	{"reverse", parse_reverse, "reverse takes yes or no"},
};

enum { SETTING_COUNT = sizeof settings / sizeof *settings };

/* Each of the following functions returns NULL, or what is wrong with the line. */

static const char *check_line_ending(const char *line, size_t length)
{
	if (strlen(line) != length)
		return "it has a NUL byte, as UTF-16 does: save the file as UTF-8";
	const char *ending = line + strcspn(line, "\r\n");
	const char *after_ending = ending + strspn(ending, "\r\n" BLANKS);
	if (*after_ending)
		return "it has a carriage return with no line feed: save the file with Unix line endings";
	return NULL;
}

static const char *check_ascii(const char *text)
{
	for (const char *c = text; *c; c++) {
		if ((unsigned char)*c > 0x7f)
			return "it has a character that is not ASCII, such as a no-break space";
	}
	return NULL;
}

/* seen records which settings the earlier lines had. */
static const char *parse_setting(struct config *config, char *text, bool seen[SETTING_COUNT])
{
	char *rest;
	const char *name = strtok_r(text, BLANKS, &rest);
	if (!name)
		return NULL;
	for (size_t i = 0; i < SETTING_COUNT; i++) {
		if (!name_equal(name, settings[i].name))
			continue;
		if (seen[i])
			return "an earlier line has the same setting";
		seen[i] = true;
		return settings[i].parse(config, &rest) ? NULL : settings[i].usage;
	}
	return "a line starts with zone, server, bare_names or reverse, and then a space";
}

static const char *parse_line(struct config *config, char *line, size_t length, bool seen[SETTING_COUNT])
{
	const char *problem = check_line_ending(line, length);
	if (problem)
		return problem;

	line[strcspn(line, "#\r\n")] = '\0';
	if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		line += strlen(BYTE_ORDER_MARK);
	problem = check_ascii(line);
	if (problem)
		return problem;
	return parse_setting(config, line, seen);
}

const char *config_parse(struct config *config, FILE *file, int *line_number)
{
	*config = defaults;
	*line_number = 0;
	if (!file)
		return NULL;

	const char *problem = NULL;
	char *line = NULL;
	size_t capacity = 0;
	bool seen[SETTING_COUNT] = {false};
	while (!problem && !feof(file)) {
		*line_number += 1;
		const ssize_t length = getline(&line, &capacity, file);
		if (length >= 0)
			problem = parse_line(config, line, (size_t)length, seen);
		else if (!feof(file))
			problem = strerror(errno);
	}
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

/* Each thread keeps its own copy. A shared one would need a lock, which a fork could leave held. */
const struct config *config_get(void)
{
	static _Thread_local struct config config;
	static _Thread_local int64_t valid_until;

	const int64_t now = now_ms(CLOCK_MONOTONIC);
	if (now < valid_until)
		return &config;
	if (!load(&config))
		return NULL;
	valid_until = now + REREAD_MS;
	return &config;
}

bool config_has_name(const struct config *config, const char *name)
{
	for (int i = 0; i < config->zone_count; i++) {
		if (name_in_zone(name, config->zones[i]))
			return true;
	}
	return false;
}
