/* usage: stress NAME IPV4 ABSENT_NAME FAILING_NAME
 * Makes lookups in many threads, and cancels some of the threads. It fails if a result is wrong or a file stays open. */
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

static const char *name;
static const char *absent_name;
static const char *failing_name;
static struct sockaddr_in address = {.sin_family = AF_INET};
static atomic_int finished_while_cancelled;

static void expect(const char *asked, int family, int want)
{
	const struct addrinfo hints = {.ai_family = family};
	struct addrinfo *list;
	const int error = getaddrinfo(asked, NULL, &hints, &list);
	if (error != want)
		errx(1, "%s: got %d, want %d", asked, error, want);
	if (error)
		return;
	if (family == AF_INET && memcmp(list->ai_addr, &address, sizeof address) != 0)
		errx(1, "%s has the wrong address", asked);
	freeaddrinfo(list);
}

static void expect_reverse(void)
{
	char found[NI_MAXHOST];
	const int error = getnameinfo((struct sockaddr *)&address, sizeof address, found, sizeof found, NULL, 0, NI_NAMEREQD);
	if (error || strcmp(found, name) != 0)
		errx(1, "the address of %s does not lead back to it", name);
}

static void *look_up(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		expect(name, AF_UNSPEC, 0);
		expect(name, AF_INET, 0);
		expect(absent_name, AF_UNSPEC, EAI_NONAME);
		expect(failing_name, AF_UNSPEC, EAI_AGAIN);
		expect_reverse();
	}
	return unused;
}

/* This calls the module directly. Through libc, the thread would be cancelled before it reached the module. */
static void *look_up_while_cancelled(void *unused)
{
	void *module = dlopen("libnss_ibarp.so.2", RTLD_NOW);
	nss_gethostbyname_r *call = dlsym(module, "_nss_ibarp_gethostbyname_r");
	pthread_cancel(pthread_self());

	char buffer[1024];
	struct hostent host;
	int host_error;
	const enum nss_status status = call(name, &host, buffer, sizeof buffer, &errno, &host_error);
	if (status == NSS_STATUS_SUCCESS)
		finished_while_cancelled++;

	int state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	if (state != PTHREAD_CANCEL_ENABLE)
		errx(1, "a lookup has left cancellation off");
	return unused;
}

static void run_threads(void *(*work)(void *))
{
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++) {
		if (pthread_create(&threads[i], NULL, work, NULL) != 0)
			errx(1, "cannot start a thread");
	}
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
	name = argv[1];
	absent_name = argv[3];
	failing_name = argv[4];

	const int files = open_files();
	/* This loads the module before any thread starts. The thread sanitizer cannot see libc's lock for that. */
	expect(name, AF_UNSPEC, 0);
	run_threads(look_up);
	run_threads(look_up_while_cancelled);
	if (finished_while_cancelled != THREADS)
		errx(1, "only %d of %d cancelled threads finished their lookups", finished_while_cancelled, THREADS);
	if (open_files() != files)
		errx(1, "%d files were left open", open_files() - files);
	return 0;
}
