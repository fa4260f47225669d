#include "lookup.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <string.h>

#include "log.h"
#include "restart.h"

enum {
	/* The server gives up on the fabric after 2 s. */
	NAME_TIMEOUT_MS = 3000,
	/* Most addresses are not on the fabric, and the server says so at once. */
	ADDRESS_TIMEOUT_MS = 1000,
	/* IPv4 addresses from 224.0.0.0 on are multicast or reserved. */
	FIRST_MULTICAST_BYTE = 224,
};

static const struct {
	enum verdict verdict;
	const char *reason;
} meanings[] = {
	[NO_SUCH_NAME] = {ABSENT, "the server knows no such host"},
	[NO_RECORDS] = {WITHOUT_ADDRESS, "the host has no live port with such an address"},
	[WRONG_ZONE] = {UNAVAILABLE, "the server does not serve this zone: compare " CONFIG_PATH " with the Corefile"},
	[NO_REPLY] = {TRY_LATER, "the server does not reply, or this user has too many lookups under way"},
	[NO_SERVER] = {UNAVAILABLE, "no server listens on " SOCKET_PATH ", or on the port in " CONFIG_PATH
				    " if it names one: start ibarp"},
	[NO_ACCESS] = {UNAVAILABLE, "this process may not connect to the server"},
	[SERVER_FAILED] = {TRY_LATER, "the server is in trouble, or is slow to restart: see ibarpctl doctor"},
	[FOUND] = {ANSWERED, NULL},
};

/* Returns what an outcome means for the program, and logs the reason for a failure. */
static enum verdict interpret(const struct question *question, enum outcome outcome)
{
	if (outcome != FOUND)
		log_debug(question->name, meanings[outcome].reason);
	return meanings[outcome].verdict;
}

/* Asks the server for the addresses of host->name. */
static enum verdict ask_for_addresses(const struct config *config, int family, struct host *host)
{
	struct question question = {0};
	memcpy(question.name, host->name, NAME_SIZE);
	if (family != AF_INET6)
		question.types[question.type_count++] = ns_t_a;
	if (family != AF_INET)
		question.types[question.type_count++] = ns_t_aaaa;

	const enum outcome outcome = exchange_across_restart(&config->server, &question, NAME_TIMEOUT_MS, &host->answer);
	return interpret(&question, outcome);
}

static enum verdict find_name(const struct config *config, const char *name, int family, struct host *host)
{
	if (!name_copy(host->name, name))
		return NOT_OURS;
	if (config_has_name(config, host->name))
		return ask_for_addresses(config, family, host);

	const bool is_bare = !strchr(name, '.') && !name_equal(name, "localhost");
	if (!is_bare || !config->bare_names)
		return NOT_OURS;
	if (!name_join(host->name, name, config->zones[0]))
		return NOT_OURS;
	/* Another source may know a bare name, and that must work even while the fabric does not. */
	const enum verdict verdict = ask_for_addresses(config, family, host);
	return verdict == ANSWERED ? ANSWERED : NOT_OURS;
}

/* Writes an address as 10-0-0-2.ip. Returns false if no host on a fabric can have it. */
static bool ipv4_labels(char to[NAME_SIZE], const uint8_t ip[NS_INADDRSZ])
{
	if (ip[0] == 0 || ip[0] == IN_LOOPBACKNET || ip[0] >= FIRST_MULTICAST_BYTE)
		return false;
	(void)snprintf(to, NAME_SIZE, "%d-%d-%d-%d.ip", ip[0], ip[1], ip[2], ip[3]);
	return true;
}

/* Writes an address as fd00-0-0-0-0-0-0-2.ip. Returns false if no host on a fabric can have it. */
static bool ipv6_labels(char to[NAME_SIZE], const struct in6_addr *ip)
{
	if (IN6_IS_ADDR_UNSPECIFIED(ip) || IN6_IS_ADDR_LOOPBACK(ip) || IN6_IS_ADDR_MULTICAST(ip))
		return false;
	/* libc does not pass on a link-local address's interface, so the address could be on another link. */
	if (IN6_IS_ADDR_LINKLOCAL(ip))
		return false;
	const uint16_t *group = ip->s6_addr16;
	(void)snprintf(to, NAME_SIZE, "%x-%x-%x-%x-%x-%x-%x-%x.ip",
		       ntohs(group[0]), ntohs(group[1]), ntohs(group[2]), ntohs(group[3]),
		       ntohs(group[4]), ntohs(group[5]), ntohs(group[6]), ntohs(group[7]));
	return true;
}

static bool address_labels(char to[NAME_SIZE], const struct address *address)
{
	if (address->family == AF_INET)
		return ipv4_labels(to, address->bytes);
	struct in6_addr ip;
	memcpy(&ip, address->bytes, sizeof ip);
	if (IN6_IS_ADDR_V4MAPPED(&ip))
		return ipv4_labels(to, address->bytes + NS_IN6ADDRSZ - NS_INADDRSZ);
	return ipv6_labels(to, &ip);
}

/* The query's name is in the first zone, not under in-addr.arpa, so the Corefile needs no reverse zone. */
static enum verdict find_address(const struct config *config, const struct address *address, struct host *host)
{
	if (!config->reverse)
		return NOT_OURS;
	char labels[NAME_SIZE];
	if (!address_labels(labels, address))
		return NOT_OURS;
	struct question question = {.types = {ns_t_ptr}, .type_count = 1};
	if (!name_join(question.name, labels, config->zones[0]))
		return NOT_OURS;

	/* Only the server knows which addresses are on the fabric. Waiting for a restart would hold up all the others. */
	struct answer *answer = &host->answer;
	const enum outcome outcome = exchange(&config->server, &question, ADDRESS_TIMEOUT_MS, answer);
	if (interpret(&question, outcome) != ANSWERED)
		return NOT_OURS;
	if (!config_has_name(config, answer->pointer))
		return NOT_OURS;

	memcpy(host->name, answer->pointer, NAME_SIZE);
	answer->addresses[0] = *address;
	answer->count = 1;
	return ANSWERED;
}

/* A thread that was cancelled in the middle of a lookup would leave a file or a socket open. */
static int disable_cancellation(void)
{
	int old_state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &old_state);
	return old_state;
}

static void restore_cancellation(int old_state)
{
	int unused;
	pthread_setcancelstate(old_state, &unused);
}

enum verdict lookup_name(const char *name, int family, struct host *host)
{
	const int old_state = disable_cancellation();
	const struct config *config = config_get();
	const enum verdict verdict = config ? find_name(config, name, family, host) : UNAVAILABLE;
	restore_cancellation(old_state);
	return verdict;
}

enum verdict lookup_address(const struct address *address, struct host *host)
{
	const int old_state = disable_cancellation();
	const struct config *config = config_get();
	const enum verdict verdict = config ? find_address(config, address, host) : UNAVAILABLE;
	restore_cancellation(old_state);
	return verdict;
}
