/* Says why a lookup failed. Standard error is the program's, and is used only if $IBARP_NSS_DEBUG is set. */
#pragma once

/* For a fault that the administrator must mend. A process's first also goes to syslog. */
__attribute__((format(printf, 1, 2))) void log_fault(const char *format, ...);

void log_failure(const char *name, const char *reason);
