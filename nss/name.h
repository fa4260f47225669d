/* Host names as text. */
#pragma once

#include <stdbool.h>

/* The longest name in DNS, with no last dot, and its NUL. */
enum { NAME_SIZE = 254 };

/* Copies a name without its last dot. Fails unless its labels are of letters, digits, '-' and '_', and fit DNS. */
bool name_copy(char to[NAME_SIZE], const char *name);

/* Writes labels.zone, and fails if that is too long. */
bool name_join(char to[NAME_SIZE], const char *labels, const char *zone);

/* These ignore letter case, and the program's locale. */
bool name_equal(const char *a, const char *b);
bool name_in_zone(const char *name, const char *zone);
