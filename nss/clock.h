/* The time, in milliseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t milliseconds(int64_t seconds, int64_t nanoseconds)
{
	return seconds * 1000 + nanoseconds / 1000000;
}

static inline int64_t now_ms(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return milliseconds(now.tv_sec, now.tv_nsec);
}

/* Returns the time left until a deadline on the monotonic clock, or 0 if it has passed. */
static inline int ms_until(int64_t deadline)
{
	const int64_t left = deadline - now_ms(CLOCK_MONOTONIC);
	return left > 0 ? (int)left : 0;
}
