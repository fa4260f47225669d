/* Host names as text. */
#pragma once

#include <stdbool.h>

/* This holds the longest name in DNS without its last dot, and a NUL. */
enum { NAME_SIZE = 254 };

/* Copies a name without its last dot. Fails if the name is too long for DNS, or if a label
 * is empty or has anything but letters, digits, '-' and '_'. */
bool name_copy(char to[NAME_SIZE], const char *name);

/* Writes labels.zone, and fails if that is too long. */
bool name_join(char to[NAME_SIZE], const char *labels, const char *zone);

/* These two ignore letter case, whatever the program's locale is. */
bool name_equal(const char *a, const char *b);
bool name_in_zone(const char *name, const char *zone);
