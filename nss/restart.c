#include "restart.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "clock.h"

/* The control socket comes and goes here, as the server does. */
#define RUNTIME_FOLDER "/run/ibarp"
/* systemd keeps this from the start of ibarp.service until it is stopped for good. */
#define SUPERVISED RUNTIME_FOLDER "/supervised"

enum {
	/* Well over the unit's RestartSec. */
	RESTART_MS = 5000,
	PAUSE_MS = 20,
	/* After a wait in vain, as for a server that cannot start, a process waits no more for this long. */
	REST_MS = 30000,
};

static bool just_started_or_stopped(void)
{
	struct statx folder; /* old glibcs have no symbol for stat */
	if (statx(AT_FDCWD, RUNTIME_FOLDER, 0, STATX_MTIME, &folder) < 0)
		return false;
	int64_t age = now_ms(CLOCK_REALTIME) - (folder.stx_mtime.tv_sec * 1000 + folder.stx_mtime.tv_nsec / 1000000);
	return age >= 0 && age < RESTART_MS;
}

static bool is_restarting(enum outcome outcome)
{
	if (outcome == NO_SERVER)
		return access(SUPERVISED, F_OK) == 0 || just_started_or_stopped();
	return outcome == TROUBLE && just_started_or_stopped(); /* it listens for longer than it has interfaces */
}

enum outcome exchange_across_restart(const union server *server, const struct question *question, int timeout_ms,
				     struct answer *answer)
{
	static _Atomic int64_t rest_until;
	const int64_t deadline = now_ms(CLOCK_MONOTONIC) + RESTART_MS;
	for (;;) {
		enum outcome outcome = exchange(server, question, timeout_ms, answer);
		if (!is_restarting(outcome))
			return outcome;
		const int64_t now = now_ms(CLOCK_MONOTONIC);
		if (now < rest_until)
			return TROUBLE;
		if (now >= deadline) {
			rest_until = now + REST_MS;
			return TROUBLE;
		}
		poll(NULL, 0, PAUSE_MS);
	}
}
