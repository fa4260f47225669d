/* Messages for the administrator. Standard error belongs to the program, so the module
 * writes there only if $IBARP_NSS_DEBUG is set. */
#pragma once

/* Reports a fault that the administrator must fix. Without $IBARP_NSS_DEBUG, a process's first one goes to syslog. */
__attribute__((format(printf, 1, 2))) void log_fault(const char *format, ...);

/* Says why the lookup of a name fails or waits. */
void log_debug(const char *name, const char *reason);
