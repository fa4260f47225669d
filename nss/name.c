#include "name.h"

#include <arpa/nameser.h>
#include <stdio.h>
#include <string.h>

bool name_copy(char to[NAME_SIZE], const char *name)
{
	const char *end = name;
	do {
		size_t label = strspn(end, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
		if (label == 0 || label > NS_MAXLABEL)
			return false;
		end += label;
	} while (*end == '.' && *++end);

	size_t length = (size_t)(end - name) - (end[-1] == '.');
	if (*end || length >= NAME_SIZE)
		return false;
	memcpy(to, name, length);
	to[length] = '\0';
	return true;
}

bool name_join(char to[NAME_SIZE], const char *labels, const char *zone)
{
	return snprintf(to, NAME_SIZE, "%s.%s", labels, zone) < NAME_SIZE;
}

/* In a Turkish locale, strcasecmp tells "IB" from "ib". */
static int lower(char c)
{
	return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool name_equal(const char *a, const char *b)
{
	while (*a && lower(*a) == lower(*b))
		a++, b++;
	return !*a && !*b;
}

bool name_in_zone(const char *name, const char *zone)
{
	if (strlen(name) < strlen(zone))
		return false;
	const char *suffix = name + strlen(name) - strlen(zone);
	return (suffix == name || suffix[-1] == '.') && name_equal(suffix, zone);
}
