/* Tells a server that is restarting from one that is stopped, and waits for the former. */
#pragma once

#include "exchange.h"

/* Works as exchange does, but tries again while the server restarts. If that takes too long,
 * the outcome is SERVER_FAILED. */
enum outcome exchange_across_restart(const union server *server, const struct question *question, int timeout_ms,
				     struct answer *answer);
