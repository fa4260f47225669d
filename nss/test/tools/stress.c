/* usage: stress NAME IPV4 ABSENT_NAME FAILING_NAME
 * Makes lookups in many threads, some of them cancelled, and fails if a result is wrong or a file stays open. */
#include <arpa/inet.h>
#include <dirent.h>
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <netdb.h>
#include <nss.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { THREADS = 16, ROUNDS = 50 };

static const char *name, *absent_name, *failing_name;
static struct sockaddr_in address = {.sin_family = AF_INET};
static atomic_int calls_ended;

static void expect(const char *asked, int family, int want)
{
	struct addrinfo hints = {.ai_family = family}, *list;
	int error = getaddrinfo(asked, NULL, &hints, &list);
	if (error != want)
		errx(1, "%s: got %d, want %d", asked, error, want);
	if (error)
		return;
	if (family == AF_INET && memcmp(list->ai_addr, &address, sizeof address) != 0)
		errx(1, "%s has the wrong address", asked);
	freeaddrinfo(list);
}

static void *look_up(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		expect(name, AF_UNSPEC, 0);
		expect(name, AF_INET, 0);
		expect(absent_name, AF_UNSPEC, EAI_NONAME);
		expect(failing_name, AF_UNSPEC, EAI_AGAIN);
		char found[NI_MAXHOST];
		if (getnameinfo((struct sockaddr *)&address, sizeof address, found, sizeof found, NULL, 0, NI_NAMEREQD) ||
		    strcmp(found, name) != 0)
			errx(1, "the address of %s does not lead back to it", name);
	}
	return unused;
}

/* This calls the module itself, since libc would act on the request before it got there. */
static void *look_up_while_cancelled(void *unused)
{
	nss_gethostbyname_r *call = dlsym(dlopen("libnss_ibarp.so.2", RTLD_NOW), "_nss_ibarp_gethostbyname_r");
	char buffer[1024];
	struct hostent host;
	int error, state;
	pthread_cancel(pthread_self());
	calls_ended += call(name, &host, buffer, sizeof buffer, &errno, &error) == NSS_STATUS_SUCCESS;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	if (state != PTHREAD_CANCEL_ENABLE)
		errx(1, "a lookup has left cancellation off");
	return unused;
}

static void run_threads(void *(*work)(void *))
{
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		if (pthread_create(&threads[i], NULL, work, NULL))
			errx(1, "cannot start a thread");
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static int open_files(void)
{
	DIR *folder = opendir("/proc/self/fd");
	if (!folder)
		err(1, "/proc/self/fd");
	int count = 0;
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

int main(int argc, char **argv)
{
	if (argc != 5 || inet_pton(AF_INET, argv[2], &address.sin_addr) != 1)
		errx(2, "usage: stress NAME IPV4 ABSENT_NAME FAILING_NAME");
	name = argv[1], absent_name = argv[3], failing_name = argv[4];

	const int files = open_files();
	expect(name, AF_UNSPEC, 0); /* the thread sanitizer cannot see the lock under which libc loads the module */
	run_threads(look_up);
	run_threads(look_up_while_cancelled);
	if (calls_ended != THREADS)
		errx(1, "only %d of %d cancelled threads ended their lookups", calls_ended, THREADS);
	if (open_files() != files)
		errx(1, "%d files were left open", open_files() - files);
	return 0;
}
