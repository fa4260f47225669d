/* Tells a server that is restarting from one that is stopped, and waits for the first. */
#pragma once

#include "exchange.h"

/* Is exchange, but repeats it during a restart. A restart that takes too long is TROUBLE. */
enum outcome exchange_across_restart(const union server *server, const struct question *question, int timeout_ms,
				     struct answer *answer);
