/* What the four RDMA programs share. Any failure ends the program, and the kernel frees what it held. */
#pragma once

#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A message fits one datagram at the smallest MTU. */
enum { MAX_MESSAGE = 256 };

/* For calls that return 0, or else an errno (verbs) or -1 (rdma_cm, libc). */
#define CHECK(call) \
	do { \
		int status_ = (call); \
		if (status_) { \
			errno = status_ > 0 ? status_ : errno; \
			err(1, "%s", #call); \
		} \
	} while (0)

/* For calls that return a pointer. */
static inline void *need(void *result, const char *call)
{
	if (!result)
		err(1, "%s", call);
	return result;
}

/* The top bit of a P_Key tells only the kind of membership. */
static inline bool same_partition(uint16_t a, uint16_t b)
{
	return (a & 0x7fff) == (b & 0x7fff);
}

static inline char *message_argument(char *message)
{
	if (!*message || strlen(message) > MAX_MESSAGE)
		errx(2, "the message must have 1 to %d bytes", MAX_MESSAGE);
	return message;
}

static inline struct ibv_wc await_completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int count;

	while ((count = ibv_poll_cq(cq, 1, &wc)) == 0)
		usleep(1000);
	if (count < 0)
		errx(1, "ibv_poll_cq failed");
	if (wc.status != IBV_WC_SUCCESS)
		errx(1, "work request failed: %s", ibv_wc_status_str(wc.status));
	return wc;
}

static inline void say_ready(void)
{
	puts("ready");
	fflush(stdout);
}

/* Prints what a peer sent, less any control bytes, and returns the exit status. */
static inline int check_received(const char *got, size_t length, const char *want)
{
	printf("received: ");
	for (size_t i = 0; i < length; i++)
		putchar(got[i] >= ' ' && got[i] <= '~' ? got[i] : '?');
	putchar('\n');
	if (length == strlen(want) && memcmp(got, want, length) == 0)
		return 0;
	warnx("expected: %s", want);
	return 1;
}
