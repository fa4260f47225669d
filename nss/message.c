#include "message.h"

#include <resolv.h>
#include <string.h>

/* glibc 2.34 renamed these two functions. The module links to their old names, so that an
 * older glibc, such as RHEL 8's, can load it. */
#if __GLIBC_PREREQ(2, 34) && defined(__x86_64__)
#define FIRST_GLIBC "GLIBC_2.2.5"
#elif __GLIBC_PREREQ(2, 34) && defined(__aarch64__)
#define FIRST_GLIBC "GLIBC_2.17"
#endif
#ifdef FIRST_GLIBC
__asm__(".symver res_mkquery, __res_mkquery@" FIRST_GLIBC);
__asm__(".symver dn_expand, __dn_expand@" FIRST_GLIBC);
#endif

bool query_make(struct query *query, const char *name, ns_type type)
{
	const int length =
		res_mkquery(ns_o_query, name, ns_c_in, (int)type, NULL, 0, NULL, query->bytes, sizeof query->bytes);
	if (length <= 0)
		return false;
	query->length = (size_t)length;
	return true;
}

bool reply_is_for(const struct query *query, const uint8_t *reply, size_t length)
{
	if (length < query->length)
		return false;
	HEADER sent;
	HEADER received;
	memcpy(&sent, query->bytes, sizeof sent);
	memcpy(&received, reply, sizeof received);
	if (!received.qr || received.id != sent.id || received.qdcount != sent.qdcount)
		return false;
	const size_t question_length = query->length - NS_HFIXEDSZ;
	return memcmp(reply + NS_HFIXEDSZ, query->bytes + NS_HFIXEDSZ, question_length) == 0;
}

/* Reads the name that a CNAME or PTR record points to. */
static bool read_target(const ns_msg *message, const ns_rr *record, char to[NAME_SIZE])
{
	char name[NAME_SIZE];
	const int length = dn_expand(ns_msg_base(*message), ns_msg_end(*message), ns_rr_rdata(*record), name, sizeof name);
	if (length != ns_rr_rdlen(*record))
		return false;
	return name_copy(to, name);
}

static bool add_address(const ns_rr *record, struct answer *answer)
{
	const int family = ns_rr_type(*record) == ns_t_a ? AF_INET : AF_INET6;
	const size_t size = address_size(family);
	if (ns_rr_rdlen(*record) != size || answer->count == MAX_ADDRESSES)
		return false;
	struct address *address = &answer->addresses[answer->count];
	*address = (struct address){.family = family};
	memcpy(address->bytes, ns_rr_rdata(*record), size);
	answer->count++;
	return true;
}

/* Adds an A, AAAA or PTR record. Returns false if it is malformed. */
static bool add_record(const ns_msg *message, const ns_rr *record, struct answer *answer)
{
	if (ns_rr_type(*record) != ns_t_ptr)
		return add_address(record, answer);
	const bool has_pointer = answer->pointer[0] != '\0';
	if (has_pointer)
		return true;
	return read_target(message, record, answer->pointer);
}

/* Reads the records that answer the question, and follows CNAME records on the way. */
static enum outcome read_records(ns_msg *message, struct answer *answer)
{
	ns_rr question;
	if (ns_parserr(message, ns_s_qd, 0, &question) < 0)
		return SERVER_FAILED;
	char wanted_name[NAME_SIZE];
	if (!name_copy(wanted_name, ns_rr_name(question)))
		return SERVER_FAILED;

	bool found = false;
	for (int i = 0; i < ns_msg_count(*message, ns_s_an); i++) {
		ns_rr record;
		if (ns_parserr(message, ns_s_an, i, &record) < 0)
			return SERVER_FAILED;
		if (ns_rr_class(record) != ns_c_in || !name_equal(ns_rr_name(record), wanted_name))
			continue;

		if (ns_rr_type(record) == ns_rr_type(question)) {
			if (!add_record(message, &record, answer))
				return SERVER_FAILED;
			found = true;
		} else if (ns_rr_type(record) == ns_t_cname) {
			if (!read_target(message, &record, wanted_name))
				return SERVER_FAILED;
		}
		if (ns_rr_ttl(record) < (uint32_t)answer->ttl)
			answer->ttl = (int32_t)ns_rr_ttl(record);
	}

	/* A truncated reply still has the best ports, which is enough. But if it is empty, it proves nothing. */
	if (found)
		return FOUND;
	const bool truncated = ns_msg_getflag(*message, ns_f_tc);
	return truncated ? SERVER_FAILED : NO_RECORDS;
}

enum outcome reply_read(const uint8_t *reply, size_t length, struct answer *answer)
{
	ns_msg message;
	if (ns_initparse(reply, (int)length, &message) < 0)
		return SERVER_FAILED;
	const int rcode = ns_msg_getflag(message, ns_f_rcode);
	if (rcode == ns_r_nxdomain)
		return NO_SUCH_NAME;
	if (rcode == ns_r_refused)
		return WRONG_ZONE;
	if (rcode != ns_r_noerror)
		return SERVER_FAILED;

	const size_t count_before = answer->count;
	const enum outcome outcome = read_records(&message, answer);
	if (outcome != FOUND)
		answer->count = count_before; /* No address of a malformed reply is used. */
	return outcome;
}
