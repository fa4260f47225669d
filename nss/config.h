/* The optional file of settings. libnss_ibarp.8 describes it. */
#pragma once

#include <netinet/in.h>
#include <stdio.h>

#include "name.h"

#define CONFIG_PATH "/etc/ibarp/nss.conf"

enum { MAX_ZONES = 4 };

union server {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct config {
	/* Bare names and addresses are looked up in the first. */
	char zones[MAX_ZONES][NAME_SIZE];
	int zone_count;
	union server server;
	bool bare_names, reverse;
};

/* Returns the settings as they were at most a second ago, or logs what is wrong with the file and returns NULL. */
const struct config *config_get(void);

/* Returns NULL, or what is wrong with the line *line_number. A NULL file gives the defaults. */
const char *config_parse(struct config *config, FILE *file, int *line_number);

bool config_has_name(const struct config *config, const char *name);
