#include "exchange.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "clock.h"

/* Even on loopback a UDP query can be lost, when the server's socket is full or is being closed. */
enum { UDP_RESEND_MS = 1000 };

/* The queries of one lookup, and what has become of them. */
struct batch {
	struct query queries[MAX_TYPES];
	/* A query's outcome is NO_REPLY until its reply has come. */
	enum outcome outcomes[MAX_TYPES];
	size_t count;
	size_t unanswered;
	struct answer *answer;
};

/* The functions below that return an int give 0, or the errno of a failure. Running out of time is no failure. */

static int send_packet(int fd, const uint8_t *packet, size_t length)
{
	const ssize_t sent = send(fd, packet, length, MSG_DONTWAIT | MSG_NOSIGNAL);
	return sent < 0 && errno != EAGAIN ? errno : 0;
}

/* Over UDP, each unanswered query is a packet of its own. */
static int send_separately(int fd, const struct batch *batch)
{
	for (size_t i = 0; i < batch->count; i++) {
		if (batch->outcomes[i] != NO_REPLY)
			continue;
		const int error = send_packet(fd, batch->queries[i].bytes, batch->queries[i].length);
		if (error)
			return error;
	}
	return 0;
}

/* The unix socket takes one packet with all unanswered queries, each behind two bytes of length. */
static int send_together(int fd, const struct batch *batch)
{
	uint8_t packet[MAX_TYPES * (NS_INT16SZ + sizeof batch->queries[0].bytes)];
	uint8_t *end = packet;
	for (size_t i = 0; i < batch->count; i++) {
		if (batch->outcomes[i] != NO_REPLY)
			continue;
		const struct query *query = &batch->queries[i];
		const uint16_t length = htons((uint16_t)query->length);
		end = mempcpy(end, &length, sizeof length);
		end = mempcpy(end, query->bytes, query->length);
	}
	return send_packet(fd, packet, (size_t)(end - packet));
}

/* A packet that is no reply to an open query is ignored. */
static void take_packet(struct batch *batch, const uint8_t *packet, size_t length)
{
	for (size_t i = 0; i < batch->count; i++) {
		if (batch->outcomes[i] == NO_REPLY && reply_is_for(&batch->queries[i], packet, length)) {
			batch->outcomes[i] = reply_read(packet, length, batch->answer);
			batch->unanswered--;
		}
	}
}

static int receive_until(int fd, struct batch *batch, int64_t deadline)
{
	while (batch->unanswered > 0) {
		const int timeout_ms = ms_until(deadline);
		if (timeout_ms == 0)
			return 0;
		struct pollfd events = {.fd = fd, .events = POLLIN};
		const int ready = poll(&events, 1, timeout_ms);
		if (ready < 0 && errno != EINTR)
			return errno;

		uint8_t packet[NS_PACKETSZ];
		const ssize_t length = recv(fd, packet, sizeof packet, MSG_DONTWAIT);
		if (length < 0 && errno != EAGAIN)
			return errno;
		if (length == 0 && (events.revents & POLLHUP))
			return ECONNRESET;
		if (length > 0)
			take_packet(batch, packet, (size_t)length);
	}
	return 0;
}

static int ask_on_port(int fd, const union server *server, struct batch *batch, int64_t deadline)
{
	if (connect(fd, &server->any, sizeof server->v6) < 0)
		return errno;
	while (batch->unanswered > 0 && ms_until(deadline) > 0) {
		int error = send_separately(fd, batch);
		if (error)
			return error;
		const int64_t resend_at = now_ms(CLOCK_MONOTONIC) + UDP_RESEND_MS;
		error = receive_until(fd, batch, resend_at < deadline ? resend_at : deadline);
		if (error)
			return error;
	}
	return 0;
}

/* If the server's queue of new connections is full, connect waits in line. A call that
 * did not block would lose each free place to the callers that do wait. */
static int ask_on_socket(int fd, const union server *server, struct batch *batch, int64_t deadline)
{
	const int timeout_ms = ms_until(deadline) + 1; /* A timeout of zero would mean no limit. */
	const struct timeval timeout = {.tv_sec = timeout_ms / 1000, .tv_usec = timeout_ms % 1000 * 1000L};
	if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0)
		return errno;
	if (connect(fd, &server->any, sizeof server->local) < 0)
		return errno;
	const int error = send_together(fd, batch);
	if (error)
		return error;
	return receive_until(fd, batch, deadline);
}

static int ask_once(const union server *server, struct batch *batch, int64_t deadline)
{
	const bool is_local = server->any.sa_family == AF_UNIX;
	const int type = is_local ? SOCK_SEQPACKET : SOCK_DGRAM;
	const int fd = socket(server->any.sa_family, type | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return errno;
	const int error = is_local ? ask_on_socket(fd, server, batch, deadline) : ask_on_port(fd, server, batch, deadline);
	close(fd);
	return error;
}

/* The server closes a connection early if it stops, or if this user has too many lookups
 * under way. EAGAIN and EINTR come from a connect that has waited in line. */
static bool is_worth_retrying(int error)
{
	return error == ECONNRESET || error == EPIPE || error == EAGAIN || error == EINTR;
}

static int ask_until(const union server *server, struct batch *batch, int64_t deadline)
{
	while (ms_until(deadline) > 0) {
		const int error = ask_once(server, batch, deadline);
		if (!is_worth_retrying(error))
			return error;
		poll(NULL, 0, RETRY_PAUSE_MS);
	}
	return 0;
}

static enum outcome overall_outcome(const struct batch *batch, int error)
{
	enum outcome overall = NO_SUCH_NAME;
	if (error == ECONNREFUSED || error == ENOENT)
		overall = NO_SERVER;
	else if (error)
		overall = NO_ACCESS;

	for (size_t i = 0; i < batch->count; i++) {
		if (batch->outcomes[i] > overall)
			overall = batch->outcomes[i];
	}
	return overall;
}

enum outcome exchange(const union server *server, const struct question *question, int timeout_ms,
		      struct answer *answer)
{
	*answer = (struct answer){.ttl = INT32_MAX};
	struct batch batch = {.count = question->type_count, .unanswered = question->type_count, .answer = answer};
	for (size_t i = 0; i < batch.count; i++) {
		if (!query_make(&batch.queries[i], question->name, question->types[i]))
			return SERVER_FAILED;
		batch.outcomes[i] = NO_REPLY;
	}
	const int error = ask_until(server, &batch, now_ms(CLOCK_MONOTONIC) + timeout_ms);
	return overall_outcome(&batch, error);
}
