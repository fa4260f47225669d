/* usage: lookup CALL ARGUMENT [CALL ARGUMENT...]
 * Makes each call through libc, and prints a line with its result. */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void print_error(int error)
{
	if (error == EAI_SYSTEM && errno == EAGAIN)
		puts("EAI_SYSTEM EAGAIN");
	else
		puts(error == EAI_AGAIN	   ? "EAI_AGAIN"
		     : error == EAI_NONAME ? "EAI_NONAME"
		     : error == EAI_NODATA ? "EAI_NODATA"
					   : gai_strerror(error));
}

static void addrinfo(const char *name, int family, int flags)
{
	struct addrinfo hints = {.ai_family = family, .ai_flags = flags, .ai_socktype = SOCK_STREAM}, *list;
	int error = getaddrinfo(name, NULL, &hints, &list);
	if (error) {
		print_error(error);
		return;
	}
	if (list->ai_canonname)
		printf("%s ", list->ai_canonname);
	for (const struct addrinfo *a = list; a; a = a->ai_next) {
		char text[NI_MAXHOST];
		if (getnameinfo(a->ai_addr, a->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST))
			errx(1, "%s has a malformed address", name);
		printf("%s%c", text, a->ai_next ? ' ' : '\n');
	}
	freeaddrinfo(list);
}

static void await(const char *name, int family, int flags)
{
	for (int tries = 0; tries < 3000 && !gethostbyname(name); tries++)
		usleep(10000);
	addrinfo(name, family, flags);
}

static void hostent(const char *name, int family, int flags)
{
	(void)flags;
	const struct hostent *host = family == AF_UNSPEC ? gethostbyname(name) : gethostbyname2(name, family);
	if (!host) {
		puts(h_errno == TRY_AGAIN	 ? "TRY_AGAIN"
		     : h_errno == HOST_NOT_FOUND ? "HOST_NOT_FOUND"
		     : h_errno == NO_DATA	 ? "NO_DATA"
						 : "another h_errno");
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

static void nameinfo(const char *address, int family, int flags)
{
	struct addrinfo hints = {.ai_family = family, .ai_flags = AI_NUMERICHOST}, *parsed;
	if (getaddrinfo(address, NULL, &hints, &parsed))
		errx(2, "%s is no address", address);
	char name[NI_MAXHOST];
	int error = getnameinfo(parsed->ai_addr, parsed->ai_addrlen, name, sizeof name, NULL, 0, flags);
	if (error)
		print_error(error);
	else
		puts(name);
	freeaddrinfo(parsed);
}

static const struct {
	const char *name;
	void (*make)(const char *argument, int family, int flags);
	int family, flags;
} calls[] = {
	{"any", addrinfo, AF_UNSPEC, 0},
	{"any+canon", addrinfo, AF_UNSPEC, AI_CANONNAME},
	{"ipv4", addrinfo, AF_INET, 0},
	{"ipv4+canon", addrinfo, AF_INET, AI_CANONNAME},
	{"ipv6", addrinfo, AF_INET6, 0},
	{"ipv6+mapped", addrinfo, AF_INET6, AI_V4MAPPED},
	{"await", await, AF_INET, 0},
	{"hostent", hostent, AF_UNSPEC, 0},
	{"hostent6", hostent, AF_INET6, 0},
	{"reverse", nameinfo, AF_UNSPEC, NI_NAMEREQD},
};

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i += 2) {
		size_t c = 0;
		while (strcmp(argv[i], calls[c].name) != 0 || !argv[i + 1])
			if (++c == sizeof calls / sizeof *calls)
				errx(2, "%s is no call, or has no argument", argv[i]);
		calls[c].make(argv[i + 1], calls[c].family, calls[c].flags);
		(void)fflush(stdout);
	}
	return 0;
}
