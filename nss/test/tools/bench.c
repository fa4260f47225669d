/* Times getaddrinfo in three ways, which take turns, and prints the medians. nss/test/bench sets the host up for it.
 *
 * The ways are this module, the release's module under the name "ibold", and libc's own DNS. */
#include <err.h>
#include <netdb.h>
#include <nss.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { TURNS = 101, CALLS_IN_A_TURN = 250 };

enum way { THIS_MODULE, RELEASE, NO_MODULE, WAY_COUNT };

struct task {
	const char *label;
	const char *name;
	int family;
	/* The hosts line of nsswitch.conf, for each way. */
	const char *sources[WAY_COUNT];
};

#define BEFORE_DNS {"files ibarp dns", "files ibold dns", "files dns"}
#define BEFORE_FILES {"ibarp files", "ibold files", "files"}

static const struct task tasks[] = {
	{"AF_UNSPEC", "node02.ib.internal", AF_UNSPEC, BEFORE_DNS},
	{"AF_INET", "node02.ib.internal", AF_INET, BEFORE_DNS},
	{"another name, by DNS", "www.site.example", AF_UNSPEC, BEFORE_DNS},
	{"another name, in /etc/hosts", "localhost", AF_UNSPEC, BEFORE_FILES},
};

static int compare_doubles(const void *a, const void *b)
{
	const double first = *(const double *)a;
	const double second = *(const double *)b;
	if (first == second)
		return 0;
	return first < second ? -1 : 1;
}

/* This sorts the values. */
static double median(double *values, size_t count)
{
	qsort(values, count, sizeof *values, compare_doubles);
	return values[count / 2];
}

static double now_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* Returns the median time of a turn's calls. */
static double time_turn(const struct task *task, enum way way)
{
	const char *sources = task->sources[way];
	if (__nss_configure_lookup("hosts", sources) != 0)
		err(1, "%s", sources);

	const struct addrinfo hints = {.ai_family = task->family, .ai_socktype = SOCK_STREAM};
	double times[CALLS_IN_A_TURN];
	for (int i = 0; i < CALLS_IN_A_TURN; i++) {
		struct addrinfo *list;
		const double start = now_us();
		const int error = getaddrinfo(task->name, NULL, &hints, &list);
		times[i] = now_us() - start;
		if (error)
			errx(1, "%s through %s: %s", task->name, sources, gai_strerror(error));
		freeaddrinfo(list);
	}
	return median(times, CALLS_IN_A_TURN);
}

static void measure(const struct task *task)
{
	double times[WAY_COUNT][TURNS];
	double to_release[TURNS];
	double to_no_module[TURNS];
	for (int turn = 0; turn < TURNS; turn++) {
		/* The order rotates, so that no way always follows the same other one. */
		for (int i = 0; i < WAY_COUNT; i++) {
			const enum way way = (turn + i) % WAY_COUNT;
			times[way][turn] = time_turn(task, way);
		}
		to_release[turn] = times[THIS_MODULE][turn] / times[RELEASE][turn];
		to_no_module[turn] = times[THIS_MODULE][turn] / times[NO_MODULE][turn];
	}
	printf("%-28s %8.1f us %8.1f us %6.2f %8.1f us %6.2f\n", task->label, median(times[THIS_MODULE], TURNS),
	       median(times[RELEASE], TURNS), median(to_release, TURNS),
	       median(times[NO_MODULE], TURNS), median(to_no_module, TURNS));
}

int main(void)
{
	printf("%-28s %11s %11s %6s %11s %6s\n", "getaddrinfo", "this module", "release", "ratio", "no module", "ratio");
	for (size_t i = 0; i < sizeof tasks / sizeof *tasks; i++)
		measure(&tasks[i]);
	return 0;
}
