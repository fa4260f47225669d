/*
 * Looks up ibarp's TXT records. Copy this file into your program, and link with -lresolv.
 * It keeps no state and never exits, so any number of threads may use it at once.
 * docs/reference/records.md describes the records.
 */
#pragma once

#include <errno.h>
#include <resolv.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#ifndef IBARP_DNS_SOCKET
#define IBARP_DNS_SOCKET "/run/ibarp/dns.sock"
#endif

/* ibarp_lookup returns these. */
enum {
	IBARP_UNKNOWN = -1,   /* There is no such host, pool or service. */
	IBARP_DEAD = -2,      /* The host is known, but has no live endpoint. */
	IBARP_TRY_AGAIN = -3, /* The trouble is on this host, and says nothing of the target. */
	IBARP_NO_SERVER = -4, /* ibarp is stopped, or is restarting. */
	IBARP_BAD_NAME = -5,
};

static inline const char *ibarp_strerror(int error)
{
	switch (error) {
	case IBARP_UNKNOWN:
		return "not found";
	case IBARP_DEAD:
		return "the host is known, but has no live endpoint";
	case IBARP_TRY_AGAIN:
		return "the server cannot answer now: try again";
	case IBARP_NO_SERVER:
		return "no server listens on " IBARP_DNS_SOCKET ", and resolv.conf does not lead to one";
	case IBARP_BAD_NAME:
		return "it is not a full name in ibarp's zone, such as node02.ib.internal";
	default:
		return "no error";
	}
}

/* Each field is "key=value", and ends with a NUL. The first names the format. */
struct ibarp_record {
	char fields[256];
	size_t length;
};

/* Returns a field's value, or NULL if the server does not know it. Numbers are for strtoul with base 0. */
static inline const char *ibarp_field(const struct ibarp_record *record, const char *key)
{
	size_t key_length = strlen(key);
	const char *end = record->fields + record->length;

	for (const char *field = record->fields; field < end; field += strlen(field) + 1)
		if (strncmp(field, key, key_length) == 0 && field[key_length] == '=')
			return field + key_length + 1;
	return NULL;
}

/* The functions whose names end in an underscore serve ibarp_lookup. */

/* Sends one packet to the DNS socket. Returns the reply's length, 0 if the server hung up, or -1 with errno set. */
static inline int ibarp_exchange_(const unsigned char *packet, size_t size, unsigned char *reply)
{
	const struct sockaddr_un address = { AF_UNIX, IBARP_DNS_SOCKET };
	const struct timeval timeout = { 3, 0 }; /* The server lets a lookup wait for 2 s. */
	int length = -1;

	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -1;
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	if (connect(fd, (const struct sockaddr *)&address, sizeof(address)) == 0 && send(fd, packet, size, MSG_NOSIGNAL) >= 0)
		length = recv(fd, reply, NS_MAXMSG, 0);

	int cause = errno;
	close(fd);
	errno = cause;
	return length;
}

/* Returns the length of the socket's reply to a query, or an error. */
static inline int ibarp_ask_socket_(const unsigned char *query, int length, unsigned char *reply)
{
	/* This EDNS record says that the reply may have 65,535 bytes. */
	static const unsigned char edns[] = { 0, 0, ns_t_opt, 0xff, 0xff, 0, 0, 0, 0, 0, 0 };
	enum { TRIES = 150, PAUSE_US = 20000, ADDITIONAL_COUNT_AT = 10 };
	unsigned char packet[NS_INT16SZ + NS_PACKETSZ + sizeof(edns)];
	unsigned char *message = packet + NS_INT16SZ;
	size_t message_size = length + sizeof(edns);

	ns_put16(message_size, packet);
	memcpy(message, query, length);
	memcpy(message + length, edns, sizeof(edns));
	ns_put16(1, message + ADDITIONAL_COUNT_AT);

	/* The server hangs up on a user who has too many lookups under way. */
	for (int i = 0; i < TRIES; i++) {
		int reply_length = ibarp_exchange_(packet, NS_INT16SZ + message_size, reply);

		if (reply_length > 0)
			return reply_length;
		if (reply_length < 0 && (errno == ENOENT || errno == ECONNREFUSED))
			return IBARP_NO_SERVER;
		if (reply_length < 0 && errno != ECONNRESET && errno != EPIPE && errno != EINTR)
			break;
		usleep(PAUSE_US);
	}
	return IBARP_TRY_AGAIN;
}

/* Returns the length of the reply to a TXT query, or an error. Without the socket, it asks the servers of resolv.conf. */
static inline int ibarp_ask_(const char *name, unsigned char *reply, bool *used_socket)
{
	unsigned char query[NS_PACKETSZ];
	struct __res_state resolver;

	memset(&resolver, 0, sizeof(resolver));
	if (res_ninit(&resolver) != 0)
		return IBARP_TRY_AGAIN;
	int length = res_nmkquery(&resolver, ns_o_query, name, ns_c_in, ns_t_txt, NULL, 0, NULL, query, sizeof(query));
	int result = length < 0 ? IBARP_BAD_NAME : ibarp_ask_socket_(query, length, reply);

	*used_socket = result != IBARP_NO_SERVER;
	if (!*used_socket) {
		int reply_length = res_nsend(&resolver, query, length, reply, NS_MAXMSG);

		if (reply_length > 0)
			result = reply_length;
	}
	res_nclose(&resolver);
	return result;
}

/* Reports whether a reply with no records is ibarp's. Its SOA record names the server "localhost". */
static inline bool ibarp_has_our_soa_(ns_msg *message)
{
	char server[NS_MAXDNAME];
	ns_rr soa;

	if (ns_parserr(message, ns_s_ns, 0, &soa) != 0 || ns_rr_type(soa) != ns_t_soa)
		return false;
	if (dn_expand(ns_msg_base(*message), ns_msg_end(*message), ns_rr_rdata(soa), server, sizeof(server)) < 0)
		return false;
	return strcmp(server, "localhost") == 0;
}

/* Returns the error for a reply that has no record of the wanted format. */
static inline int ibarp_error_of_(ns_msg *message, bool used_socket)
{
	int rcode = ns_msg_getflag(*message, ns_f_rcode);

	if (rcode == ns_r_servfail)
		return IBARP_TRY_AGAIN;
	if (ns_msg_count(*message, ns_s_an) > 0)
		return IBARP_UNKNOWN;
	if (!ibarp_has_our_soa_(message))
		return used_socket ? IBARP_BAD_NAME : IBARP_NO_SERVER;
	return rcode == ns_r_nxdomain ? IBARP_UNKNOWN : IBARP_DEAD;
}

/* Splits a TXT record's first string into fields, and reports whether it is of the given format. */
static inline bool ibarp_read_(const ns_rr *rr, const char *format, struct ibarp_record *record)
{
	const unsigned char *data = ns_rr_rdata(*rr);

	if (ns_rr_type(*rr) != ns_t_txt || ns_rr_rdlen(*rr) == 0 || data[0] >= ns_rr_rdlen(*rr))
		return false;
	record->length = data[0];
	for (size_t i = 0; i < record->length; i++)
		record->fields[i] = data[1 + i] == ' ' ? '\0' : data[1 + i];
	record->fields[record->length] = '\0';
	return strcmp(record->fields, format) == 0;
}

static inline int ibarp_pref_(const struct ibarp_record *record)
{
	const char *pref = ibarp_field(record, "pref");

	return pref ? (int)strtol(pref, NULL, 10) : 0;
}

/* Puts a record among the best `room` of them, in order, and returns their new number. A DNS cache can shuffle records. */
static inline int ibarp_insert_(struct ibarp_record *records, int count, int room, const struct ibarp_record *record)
{
	int at = count;

	while (at > 0 && ibarp_pref_(&records[at - 1]) > ibarp_pref_(record))
		at--;
	if (at >= room)
		return count;
	if (count < room)
		count++;
	memmove(&records[at + 1], &records[at], (count - at - 1) * sizeof(*records));
	records[at] = *record;
	return count;
}

static inline int ibarp_parse_(const unsigned char *reply, int length, bool used_socket, const char *format,
			       struct ibarp_record *records, int room)
{
	struct ibarp_record record;
	ns_msg message;
	ns_rr rr;
	int count = 0;

	if (ns_initparse(reply, length, &message) != 0)
		return IBARP_TRY_AGAIN;
	for (int i = 0; ns_parserr(&message, ns_s_an, i, &rr) == 0; i++)
		if (ibarp_read_(&rr, format, &record))
			count = ibarp_insert_(records, count, room, &record);
	return count > 0 ? count : ibarp_error_of_(&message, used_socket);
}

/*
 * Finds the records of one format, such as "v=ib1", at a full name, such as "node02.ib.internal".
 * It stores the best `room` of them, best first. It returns their number, which is never 0, or a negative error.
 */
static inline int ibarp_lookup(const char *name, const char *format, struct ibarp_record *records, int room)
{
	bool used_socket = false;
	unsigned char *reply = (unsigned char *)malloc(NS_MAXMSG);

	if (!reply)
		return IBARP_TRY_AGAIN;
	int result = ibarp_ask_(name, reply, &used_socket);
	if (result > 0)
		result = ibarp_parse_(reply, result, used_socket, format, records, room);
	free(reply);
	return result;
}
