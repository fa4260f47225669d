/* Prints the endpoints of some hosts. It looks them all up at once, each in a thread of its own. */
#include <pthread.h>

#include "records.h"

enum { MAX_HOSTS = 256 };

static int print_endpoints(const char *name)
{
	struct ibarp_record endpoints[16];
	int count = ibarp_lookup(name, "v=ib1", endpoints, 16);

	if (count < 0)
		fprintf(stderr, "%s: %s\n", name, ibarp_strerror(count));
	for (int i = 0; i < count; i++) {
		const char *gid = ibarp_field(&endpoints[i], "gid");

		printf("%s has GID %s\n", name, gid ? gid : "unknown");
	}
	return count;
}

struct job {
	pthread_t thread;
	const char *name;
	int result;
};

static void *run_job(void *argument)
{
	struct job *job = argument;

	job->result = print_endpoints(job->name);
	return NULL;
}

int main(int argc, char **argv)
{
	struct job jobs[MAX_HOSTS];
	int count = argc - 1;
	int status = 0;

	if (count < 1 || count > MAX_HOSTS) {
		fprintf(stderr, "usage: lookup NAME.ib.internal... (%d at most)\n", MAX_HOSTS);
		return 2;
	}
	for (int i = 0; i < count; i++) {
		jobs[i].name = argv[i + 1];
		if (pthread_create(&jobs[i].thread, NULL, run_job, &jobs[i]) != 0) {
			fprintf(stderr, "cannot start a thread\n");
			return 2;
		}
	}
	for (int i = 0; i < count; i++) {
		pthread_join(jobs[i].thread, NULL);
		if (jobs[i].result < 0)
			status = 1;
	}
	return status;
}
