#include "exchange.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "clock.h"

/* Even loopback loses a query, when the server's socket is full or closes. */
enum { RESEND_MS = 1000 };

struct round {
	int socket;
	struct query queries[MAX_TYPES];
	enum outcome outcomes[MAX_TYPES];
	size_t count, unanswered;
};

static bool send_unanswered(const struct round *round)
{
	for (size_t i = 0; i < round->count; i++) {
		const struct query *query = &round->queries[i];
		if (round->outcomes[i] == NO_REPLY && send(round->socket, query->bytes, query->length, 0) < 0 && errno != EAGAIN)
			return false;
	}
	return true;
}

static bool receive_until(struct round *round, int64_t deadline, struct answer *answer)
{
	for (int64_t left; round->unanswered && (left = deadline - now_ms(CLOCK_MONOTONIC)) > 0;) {
		struct pollfd readable = {.fd = round->socket, .events = POLLIN};
		if (poll(&readable, 1, (int)left) < 0 && errno != EINTR)
			return false;
		uint8_t reply[NS_PACKETSZ];
		ssize_t length = recv(round->socket, reply, sizeof reply, 0);
		if (length < 0 && errno != EAGAIN)
			return false;
		for (size_t i = 0; i < round->count && length > 0; i++) {
			if (round->outcomes[i] == NO_REPLY && reply_is_for(&round->queries[i], reply, (size_t)length)) {
				round->outcomes[i] = reply_read(reply, (size_t)length, answer);
				round->unanswered--;
			}
		}
	}
	return true;
}

/* Returns false if the socket fails, with errno set. */
static bool converse(struct round *round, const union server *server, int timeout_ms, struct answer *answer)
{
	if (connect(round->socket, &server->any, sizeof *server) < 0)
		return false;
	for (int waited = 0; round->unanswered && waited < timeout_ms; waited += RESEND_MS)
		if (!send_unanswered(round) || !receive_until(round, now_ms(CLOCK_MONOTONIC) + RESEND_MS, answer))
			return false;
	return true;
}

enum outcome exchange(const union server *server, const struct question *question, int timeout_ms, struct answer *answer)
{
	*answer = (struct answer){.ttl = INT32_MAX};
	struct round round = {.count = question->type_count, .unanswered = question->type_count};
	for (size_t i = 0; i < round.count; i++) {
		if (!query_make(&round.queries[i], question->name, question->types[i]))
			return TROUBLE;
		round.outcomes[i] = NO_REPLY;
	}

	round.socket = socket(server->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (round.socket < 0)
		return NO_SOCKET;
	enum outcome weightiest = NO_SUCH_NAME;
	if (!converse(&round, server, timeout_ms, answer))
		weightiest = errno == ECONNREFUSED ? NO_SERVER : NO_SOCKET;
	close(round.socket);

	for (size_t i = 0; i < round.count; i++)
		if (round.outcomes[i] > weightiest)
			weightiest = round.outcomes[i];
	return weightiest;
}
