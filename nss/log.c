#include "log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <syslog.h>
#include <unistd.h>

#define PREFIX "libnss_ibarp: "
#define DEBUG_VARIABLE "IBARP_NSS_DEBUG"

void log_fault(const char *format, ...)
{
	char message[512];
	va_list arguments;
	va_start(arguments, format);
	(void)vsnprintf(message, sizeof message, format, arguments);
	va_end(arguments);

	if (secure_getenv(DEBUG_VARIABLE)) {
		dprintf(STDERR_FILENO, PREFIX "%s\n", message);
		return;
	}
	static atomic_flag logged = ATOMIC_FLAG_INIT;
	const bool logged_before = atomic_flag_test_and_set(&logged);
	if (!logged_before)
		syslog(LOG_USER | LOG_ERR, PREFIX "%s", message);
}

void log_debug(const char *name, const char *reason)
{
	if (secure_getenv(DEBUG_VARIABLE))
		dprintf(STDERR_FILENO, PREFIX "%s: %s\n", name, reason);
}
