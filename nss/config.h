/* The optional file of settings, which libnss_ibarp.8 describes.
 * ibarpctl has a second reader of this file, and a test holds the two to the same results. */
#pragma once

#include <netinet/in.h>
#include <stdio.h>
#include <sys/un.h>

#include "name.h"

#define CONFIG_PATH "/etc/ibarp/nss.conf"
/* Only root and the ibarp service can make files in this folder. */
#define RUNTIME_FOLDER "/run/ibarp"
#define SOCKET_PATH RUNTIME_FOLDER "/dns.sock"

enum { MAX_ZONES = 4 };

/* The server's address: the unix socket, or else the UDP port that the file names. */
union server {
	struct sockaddr any;
	struct sockaddr_un local;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct config {
	/* Bare names and addresses are looked up in the first zone. */
	char zones[MAX_ZONES][NAME_SIZE];
	int zone_count;
	union server server;
	bool bare_names;
	bool reverse;
};

/* Returns the settings as they were at most a second ago. If the file is wrong, it logs why and returns NULL. */
const struct config *config_get(void);

/* Reads settings from a file; a NULL file gives the defaults. Returns NULL on success.
 * Otherwise it returns what is wrong, and *line_number says where. */
const char *config_parse(struct config *config, FILE *file, int *line_number);

/* Reports whether a name is in one of the zones. */
bool config_has_name(const struct config *config, const char *name);
