/* The functions that glibc calls for "hosts: files ibarp dns", and the statuses that it expects of them.
 *
 * A lookup goes from here to lookup.c, which decides whether to ask the server. restart.c and
 * exchange.c ask it, message.c reads its replies, and pack.c writes the result for libc. */
#include <errno.h>
#include <string.h>

#include "pack.h"

#define EXPORTED __attribute__((visibility("default")))

struct status {
	enum nss_status nss;
	/* The values for errno and h_errno. */
	int error;
	int host_error;
};

/* After any status but SUCCESS and RETURN, glibc asks the next source, and reports only that
 * source's result. So a final failure must be RETURN. Otherwise the zone's names would go to
 * the site's DNS, which would turn "try again" into "no such host". */
static const struct status statuses[] = {
	[ANSWERED] = {NSS_STATUS_SUCCESS, 0, NETDB_SUCCESS},
	[ABSENT] = {NSS_STATUS_RETURN, 0, HOST_NOT_FOUND},
	[WITHOUT_ADDRESS] = {NSS_STATUS_RETURN, 0, NO_DATA},
	[TRY_LATER] = {NSS_STATUS_RETURN, EAGAIN, TRY_AGAIN},
	[NOT_OURS] = {NSS_STATUS_NOTFOUND, ENOENT, HOST_NOT_FOUND},
	[UNAVAILABLE] = {NSS_STATUS_UNAVAIL, EAGAIN, TRY_AGAIN},
};

/* libc then calls again with a larger buffer. */
static const struct status buffer_too_small = {NSS_STATUS_TRYAGAIN, ERANGE, NETDB_INTERNAL};

/* For AF_INET6, and for AF_INET with AI_CANONNAME, getaddrinfo turns every RETURN into "no such
 * host". This is the only other status that ends its search. The program gets EAI_SYSTEM, with
 * errno EAGAIN. */
static const struct status try_later_by_errno = {NSS_STATUS_TRYAGAIN, EAGAIN, NETDB_INTERNAL};

static enum nss_status report(struct status status, int *errnop, int *h_errnop)
{
	*errnop = status.error;
	*h_errnop = status.host_error;
	return status.nss;
}

/* getaddrinfo calls this for AF_UNSPEC. */
EXPORTED enum nss_status _nss_ibarp_gethostbyname4_r(const char *name, struct gaih_addrtuple **result, char *buffer,
						     size_t size, int *errnop, int *h_errnop, int32_t *ttlp)
{
	struct host host;
	const enum verdict verdict = lookup_name(name, AF_UNSPEC, &host);
	if (verdict != ANSWERED)
		return report(statuses[verdict], errnop, h_errnop);

	if (!pack_tuples(&host, (struct buffer){buffer, size}, result))
		return report(buffer_too_small, errnop, h_errnop);
	if (ttlp)
		*ttlp = host.answer.ttl;
	return report(statuses[ANSWERED], errnop, h_errnop);
}

EXPORTED enum nss_status _nss_ibarp_gethostbyname3_r(const char *name, int family, struct hostent *result, char *buffer,
						     size_t size, int *errnop, int *h_errnop, int32_t *ttlp,
						     char **canonp)
{
	if (family != AF_INET && family != AF_INET6)
		return report(statuses[NOT_OURS], errnop, h_errnop);

	struct host host;
	const enum verdict verdict = lookup_name(name, family, &host);
	const bool libc_misreads_return = family == AF_INET6 || canonp;
	if (verdict == TRY_LATER && libc_misreads_return)
		return report(try_later_by_errno, errnop, h_errnop);
	if (verdict != ANSWERED)
		return report(statuses[verdict], errnop, h_errnop);

	if (!pack_hostent(&host, (struct buffer){buffer, size}, result))
		return report(buffer_too_small, errnop, h_errnop);
	if (ttlp)
		*ttlp = host.answer.ttl;
	if (canonp)
		*canonp = result->h_name;
	return report(statuses[ANSWERED], errnop, h_errnop);
}

EXPORTED enum nss_status _nss_ibarp_gethostbyname2_r(const char *name, int family, struct hostent *result, char *buffer,
						     size_t size, int *errnop, int *h_errnop)
{
	return _nss_ibarp_gethostbyname3_r(name, family, result, buffer, size, errnop, h_errnop, NULL, NULL);
}

EXPORTED enum nss_status _nss_ibarp_gethostbyname_r(const char *name, struct hostent *result, char *buffer, size_t size,
						    int *errnop, int *h_errnop)
{
	return _nss_ibarp_gethostbyname3_r(name, AF_INET, result, buffer, size, errnop, h_errnop, NULL, NULL);
}

EXPORTED enum nss_status _nss_ibarp_gethostbyaddr2_r(const void *bytes, socklen_t length, int family,
						     struct hostent *result, char *buffer, size_t size, int *errnop,
						     int *h_errnop, int32_t *ttlp)
{
	const bool is_ip = family == AF_INET || family == AF_INET6;
	if (!is_ip || length != address_size(family))
		return report(statuses[NOT_OURS], errnop, h_errnop);
	struct address address = {.family = family};
	memcpy(address.bytes, bytes, length);

	struct host host;
	const enum verdict verdict = lookup_address(&address, &host);
	if (verdict != ANSWERED)
		return report(statuses[verdict], errnop, h_errnop);

	if (!pack_hostent(&host, (struct buffer){buffer, size}, result))
		return report(buffer_too_small, errnop, h_errnop);
	if (ttlp)
		*ttlp = host.answer.ttl;
	return report(statuses[ANSWERED], errnop, h_errnop);
}

EXPORTED enum nss_status _nss_ibarp_gethostbyaddr_r(const void *bytes, socklen_t length, int family,
						    struct hostent *result, char *buffer, size_t size, int *errnop,
						    int *h_errnop)
{
	return _nss_ibarp_gethostbyaddr2_r(bytes, length, family, result, buffer, size, errnop, h_errnop, NULL);
}
