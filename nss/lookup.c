#include "lookup.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <string.h>

#include "log.h"
#include "restart.h"

enum {
	/* The server gives up on the fabric after 2 s. */
	NAME_TIMEOUT_MS = 3000,
	/* Most addresses are not the fabric's, and the server says so at once. */
	ADDRESS_TIMEOUT_MS = 1000,
};

static const struct {
	enum verdict verdict;
	const char *reason;
} meanings[] = {
	[NO_SUCH_NAME] = {ABSENT, "the server knows no such host"},
	[NO_RECORDS] = {WITHOUT_ADDRESS, "the host has no live port with such an address"},
	[WRONG_ZONE] = {UNAVAILABLE, "the server does not serve this zone: compare " CONFIG_PATH " with the Corefile"},
	[NO_REPLY] = {TRY_LATER, "the server does not reply"},
	[NO_SERVER] = {UNAVAILABLE, "no server listens: start ibarp, or compare " CONFIG_PATH " with the Corefile"},
	[NO_SOCKET] = {UNAVAILABLE, "this process cannot open a socket to the server"},
	[TROUBLE] = {TRY_LATER, "the server is in trouble, or is slow to restart: see ibarpctl doctor"},
	[FOUND] = {ANSWERED, NULL},
};

static enum verdict judge(const struct question *question, enum outcome outcome)
{
	if (outcome != FOUND)
		log_failure(question->name, meanings[outcome].reason);
	return meanings[outcome].verdict;
}

static enum verdict find_name(const struct config *config, const char *name, int family, struct host *host)
{
	struct question question = {0};
	if (!name_copy(question.name, name))
		return NOT_OURS;
	const bool bare = !config_has_name(config, question.name);
	if (bare && (!config->bare_names || strchr(name, '.') || name_equal(name, "localhost") ||
		     !name_join(question.name, name, config->zones[0])))
		return NOT_OURS;
	if (family != AF_INET6)
		question.types[question.type_count++] = ns_t_a;
	if (family != AF_INET)
		question.types[question.type_count++] = ns_t_aaaa;

	memcpy(host->name, question.name, NAME_SIZE);
	enum verdict verdict = judge(&question, exchange_across_restart(&config->server, &question, NAME_TIMEOUT_MS, &host->answer));
	/* A bare name may be anybody's, and must work while the fabric does not. */
	return bare && verdict != ANSWERED ? NOT_OURS : verdict;
}

/* Writes an address as 10-0-0-2.ip or fd00-0-0-0-0-0-0-2.ip, unless no fabric can have it. */
static bool address_labels(char to[NAME_SIZE], const struct address *address)
{
	struct in6_addr v6;
	memcpy(&v6, address->bytes, sizeof v6);
	if (address->family == AF_INET || IN6_IS_ADDR_V4MAPPED(&v6)) {
		const uint8_t *v4 = address->bytes + (address->family == AF_INET ? 0 : NS_IN6ADDRSZ - NS_INADDRSZ);
		const bool unicast = v4[0] != 0 && v4[0] != IN_LOOPBACKNET && v4[0] < 224;
		return unicast && snprintf(to, NAME_SIZE, "%d-%d-%d-%d.ip", v4[0], v4[1], v4[2], v4[3]) > 0;
	}
	/* A link-local address comes without its interface, so it could be another link's. */
	if (IN6_IS_ADDR_UNSPECIFIED(&v6) || IN6_IS_ADDR_LOOPBACK(&v6) || IN6_IS_ADDR_MULTICAST(&v6) || IN6_IS_ADDR_LINKLOCAL(&v6))
		return false;
	const uint16_t *g = v6.s6_addr16;
	return snprintf(to, NAME_SIZE, "%x-%x-%x-%x-%x-%x-%x-%x.ip", ntohs(g[0]), ntohs(g[1]), ntohs(g[2]), ntohs(g[3]),
			ntohs(g[4]), ntohs(g[5]), ntohs(g[6]), ntohs(g[7])) > 0;
}

/* The name is under the zone, so the Corefile needs no reverse zone. Only the server knows which
 * addresses are the fabric's: so that the others are not held up, this waits for no restart. */
static enum verdict find_address(const struct config *config, const struct address *address, struct host *host)
{
	struct question question = {.types = {ns_t_ptr}, .type_count = 1};
	char labels[NAME_SIZE];
	if (!config->reverse || !address_labels(labels, address) || !name_join(question.name, labels, config->zones[0]))
		return NOT_OURS;
	struct answer *answer = &host->answer;
	if (judge(&question, exchange(&config->server, &question, ADDRESS_TIMEOUT_MS, answer)) != ANSWERED ||
	    !config_has_name(config, answer->pointer))
		return NOT_OURS;
	memcpy(host->name, answer->pointer, NAME_SIZE);
	answer->addresses[0] = *address;
	answer->count = 1;
	return ANSWERED;
}

/* A thread that was cancelled within a lookup would leave a file or socket open. */
static int defer_cancellation(void)
{
	int before;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
	return before;
}

enum verdict lookup_name(const char *name, int family, struct host *host)
{
	int before = defer_cancellation();
	const struct config *config = config_get();
	enum verdict verdict = config ? find_name(config, name, family, host) : UNAVAILABLE;
	pthread_setcancelstate(before, &before);
	return verdict;
}

enum verdict lookup_address(const struct address *address, struct host *host)
{
	int before = defer_cancellation();
	const struct config *config = config_get();
	enum verdict verdict = config ? find_address(config, address, host) : UNAVAILABLE;
	pthread_setcancelstate(before, &before);
	return verdict;
}
