#include "restart.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "clock.h"
#include "log.h"

/* systemd keeps this folder from the start of ibarp.service until it is stopped, also across restarts. */
#define SUPERVISED RUNTIME_FOLDER "/supervised"

enum {
	/* The longest wait for a restart. It is well over the unit's RestartSec. */
	RESTART_MS = 5000,
	/* After a wait in vain, a process does not wait again for this long. The server may be unable to start. */
	NO_WAITING_MS = 30000,
};

/* The server makes its sockets in the folder when it starts, and removes them when it stops. */
static bool just_started_or_stopped(void)
{
	struct statx folder; /* Old glibcs have no symbol for stat. */
	if (statx(AT_FDCWD, RUNTIME_FOLDER, 0, STATX_MTIME, &folder) < 0)
		return false;
	const int64_t changed_at = milliseconds(folder.stx_mtime.tv_sec, folder.stx_mtime.tv_nsec);
	const int64_t age = now_ms(CLOCK_REALTIME) - changed_at;
	return age >= 0 && age < RESTART_MS;
}

static bool is_restarting(enum outcome outcome)
{
	switch (outcome) {
	case NO_SERVER:
		return access(SUPERVISED, F_OK) == 0 || just_started_or_stopped();
	case SERVER_FAILED:
		/* A server listens a moment before it has its interfaces, and a moment after. */
		return just_started_or_stopped();
	default:
		return false;
	}
}

enum outcome exchange_across_restart(const union server *server, const struct question *question, int timeout_ms,
				     struct answer *answer)
{
	static _Atomic int64_t no_waiting_until;

	const int64_t deadline = now_ms(CLOCK_MONOTONIC) + RESTART_MS;
	enum outcome outcome = exchange(server, question, timeout_ms, answer);
	for (int retries = 0; is_restarting(outcome); retries++) {
		const int64_t now = now_ms(CLOCK_MONOTONIC);
		if (now < no_waiting_until)
			return SERVER_FAILED;
		if (now >= deadline) {
			no_waiting_until = now + NO_WAITING_MS;
			return SERVER_FAILED;
		}
		if (retries == 0)
			log_debug(question->name, "waiting for the server to restart");
		poll(NULL, 0, RETRY_PAUSE_MS);
		outcome = exchange(server, question, timeout_ms, answer);
	}
	return outcome;
}
