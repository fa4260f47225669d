#include "name.h"

#include <arpa/nameser.h>
#include <stdio.h>
#include <string.h>

#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

/* Checks the labels in the first length bytes of a name. */
static bool has_valid_labels(const char *name, size_t length)
{
	size_t position = 0;
	for (;;) {
		const size_t label_length = strspn(name + position, LABEL_CHARACTERS);
		if (label_length == 0 || label_length > NS_MAXLABEL)
			return false;
		position += label_length;
		if (position == length)
			return true;
		if (name[position] != '.')
			return false;
		position++;
	}
}

bool name_copy(char to[NAME_SIZE], const char *name)
{
	size_t length = strlen(name);
	if (length > 0 && name[length - 1] == '.')
		length--;
	if (length >= NAME_SIZE || !has_valid_labels(name, length))
		return false;
	memcpy(to, name, length);
	to[length] = '\0';
	return true;
}

bool name_join(char to[NAME_SIZE], const char *labels, const char *zone)
{
	const int length = snprintf(to, NAME_SIZE, "%s.%s", labels, zone);
	return length < NAME_SIZE;
}

/* libc's tolower and strcasecmp follow the locale, and in a Turkish one "IB" differs from "ib". */
static int ascii_lower(char c)
{
	return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool name_equal(const char *a, const char *b)
{
	size_t i = 0;
	while (a[i] != '\0' && ascii_lower(a[i]) == ascii_lower(b[i]))
		i++;
	return a[i] == '\0' && b[i] == '\0';
}

bool name_in_zone(const char *name, const char *zone)
{
	const size_t name_length = strlen(name);
	const size_t zone_length = strlen(zone);
	if (name_length < zone_length)
		return false;
	const char *suffix = name + (name_length - zone_length);
	const bool starts_a_label = suffix == name || suffix[-1] == '.';
	return starts_a_label && name_equal(suffix, zone);
}
