/* usage: lookup CALL ARGUMENT [CALL ARGUMENT...]
 * Makes each call through libc, and prints a line with its result. The table `calls` lists them. */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct call {
	const char *name;
	void (*make)(const struct call *call, const char *argument);
	int family;
	int flags;
};

static const char *error_name(int error)
{
	switch (error) {
	case EAI_AGAIN:
		return "EAI_AGAIN";
	case EAI_NONAME:
		return "EAI_NONAME";
	case EAI_NODATA:
		return "EAI_NODATA";
	case EAI_SYSTEM:
		return errno == EAGAIN ? "EAI_SYSTEM EAGAIN" : "EAI_SYSTEM";
	default:
		return gai_strerror(error);
	}
}

static const char *host_error_name(int error)
{
	switch (error) {
	case TRY_AGAIN:
		return "TRY_AGAIN";
	case HOST_NOT_FOUND:
		return "HOST_NOT_FOUND";
	case NO_DATA:
		return "NO_DATA";
	default:
		return "another h_errno";
	}
}

static void call_getaddrinfo(const struct call *call, const char *name)
{
	const struct addrinfo hints = {.ai_family = call->family, .ai_flags = call->flags, .ai_socktype = SOCK_STREAM};
	struct addrinfo *list;
	const int error = getaddrinfo(name, NULL, &hints, &list);
	if (error) {
		puts(error_name(error));
		return;
	}
	if (list->ai_canonname)
		printf("%s ", list->ai_canonname);
	for (const struct addrinfo *entry = list; entry; entry = entry->ai_next) {
		char text[NI_MAXHOST];
		if (getnameinfo(entry->ai_addr, entry->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST) != 0)
			errx(1, "%s has a malformed address", name);
		printf("%s%c", text, entry->ai_next ? ' ' : '\n');
	}
	freeaddrinfo(list);
}

/* Waits for up to 30 s until a name resolves, and then looks it up. */
static void await_name(const struct call *call, const char *name)
{
	for (int tries = 0; tries < 3000; tries++) {
		if (gethostbyname(name))
			break;
		usleep(10000);
	}
	call_getaddrinfo(call, name);
}

static void call_gethostbyname(const struct call *call, const char *name)
{
	const struct hostent *host = call->family == AF_UNSPEC ? gethostbyname(name) : gethostbyname2(name, call->family);
	if (!host) {
		puts(host_error_name(h_errno));
		return;
	}
	printf("%s", host->h_name);
	for (char **alias = host->h_aliases; *alias; alias++)
		printf(" %s", *alias);
	char text[INET6_ADDRSTRLEN];
	for (char **address = host->h_addr_list; *address; address++)
		printf(" %s", inet_ntop(host->h_addrtype, *address, text, sizeof text));
	puts("");
}

static void call_getnameinfo(const struct call *call, const char *address)
{
	const struct addrinfo hints = {.ai_family = call->family, .ai_flags = AI_NUMERICHOST};
	struct addrinfo *parsed;
	if (getaddrinfo(address, NULL, &hints, &parsed) != 0)
		errx(2, "%s is not an address", address);
	char name[NI_MAXHOST];
	const int error = getnameinfo(parsed->ai_addr, parsed->ai_addrlen, name, sizeof name, NULL, 0, call->flags);
	puts(error ? error_name(error) : name);
	freeaddrinfo(parsed);
}

static const struct call calls[] = {
	{"any", call_getaddrinfo, AF_UNSPEC, 0},
	{"any+canon", call_getaddrinfo, AF_UNSPEC, AI_CANONNAME},
	{"ipv4", call_getaddrinfo, AF_INET, 0},
	{"ipv4+canon", call_getaddrinfo, AF_INET, AI_CANONNAME},
	{"ipv6", call_getaddrinfo, AF_INET6, 0},
	{"ipv6+mapped", call_getaddrinfo, AF_INET6, AI_V4MAPPED},
	{"await", await_name, AF_INET, 0},
	{"hostent", call_gethostbyname, AF_UNSPEC, 0},
	{"hostent6", call_gethostbyname, AF_INET6, 0},
	{"reverse", call_getnameinfo, AF_UNSPEC, NI_NAMEREQD},
};

static const struct call *find_call(const char *name)
{
	for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
		if (strcmp(name, calls[i].name) == 0)
			return &calls[i];
	}
	errx(2, "there is no call %s", name);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i += 2) {
		const struct call *call = find_call(argv[i]);
		if (i + 1 == argc)
			errx(2, "%s has no argument", call->name);
		call->make(call, argv[i + 1]);
		(void)fflush(stdout);
	}
	return 0;
}
