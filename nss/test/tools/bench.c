/* Times getaddrinfo through the module and through libc's own DNS, in turns, and prints the medians. */
#include <err.h>
#include <netdb.h>
#include <nss.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { TURNS = 41, CALLS = 250 };

struct task {
	const char *label, *name;
	int family;
	const char *with_module, *without;
};

static const struct task tasks[] = {
	{"AF_UNSPEC", "node02.ib.internal", AF_UNSPEC, "files ibarp dns", "files dns"},
	{"AF_INET", "node02.ib.internal", AF_INET, "files ibarp dns", "files dns"},
	{"another name, by DNS", "www.site.example", AF_UNSPEC, "files ibarp dns", "files dns"},
	{"another name, in /etc/hosts", "localhost", AF_UNSPEC, "ibarp files", "files"},
};

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, size_t count)
{
	qsort(values, count, sizeof *values, compare);
	return values[count / 2];
}

static double now_us(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static double time_calls(const struct task *task, const char *sources)
{
	if (__nss_configure_lookup("hosts", sources))
		err(1, "%s", sources);
	double times[CALLS];
	for (int i = 0; i < CALLS; i++) {
		struct addrinfo hints = {.ai_family = task->family, .ai_socktype = SOCK_STREAM}, *list;
		const double start = now_us();
		int error = getaddrinfo(task->name, NULL, &hints, &list);
		times[i] = now_us() - start;
		if (error)
			errx(1, "%s through %s: %s", task->name, sources, gai_strerror(error));
		freeaddrinfo(list);
	}
	return median(times, CALLS);
}

int main(void)
{
	printf("%-28s %12s %12s %6s\n", "getaddrinfo", "with module", "without", "ratio");
	for (const struct task *task = tasks; task < tasks + sizeof tasks / sizeof *tasks; task++) {
		double with[TURNS], without[TURNS], ratios[TURNS];
		for (int i = 0; i < TURNS; i++) {
			with[i] = time_calls(task, task->with_module);
			without[i] = time_calls(task, task->without);
			ratios[i] = with[i] / without[i];
		}
		printf("%-28s %9.1f us %9.1f us %6.2f\n", task->label, median(with, TURNS), median(without, TURNS), median(ratios, TURNS));
	}
	return 0;
}
