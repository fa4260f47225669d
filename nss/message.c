#include "message.h"

#include <resolv.h>
#include <string.h>

/* glibc 2.34 renamed these. Their first names let older ones, such as RHEL 8's, load the module. */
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
	int length = res_mkquery(ns_o_query, name, ns_c_in, (int)type, NULL, 0, NULL, query->bytes, sizeof query->bytes);
	query->length = (size_t)length;
	return length > 0;
}

bool reply_is_for(const struct query *query, const uint8_t *reply, size_t length)
{
	if (length < query->length)
		return false;
	HEADER asked, got;
	memcpy(&asked, query->bytes, sizeof asked);
	memcpy(&got, reply, sizeof got);
	return got.qr && got.id == asked.id && got.qdcount == asked.qdcount &&
	       memcmp(reply + NS_HFIXEDSZ, query->bytes + NS_HFIXEDSZ, query->length - NS_HFIXEDSZ) == 0;
}

static bool read_name(const ns_msg *message, const ns_rr *record, char to[NAME_SIZE])
{
	char name[NAME_SIZE];
	int length = dn_expand(ns_msg_base(*message), ns_msg_end(*message), ns_rr_rdata(*record), name, sizeof name);
	return length == ns_rr_rdlen(*record) && name_copy(to, name);
}

static bool add_record(const ns_msg *message, const ns_rr *record, struct answer *answer)
{
	if (ns_rr_type(*record) == ns_t_ptr)
		return answer->pointer[0] || read_name(message, record, answer->pointer);
	int family = ns_rr_type(*record) == ns_t_a ? AF_INET : AF_INET6;
	if (ns_rr_rdlen(*record) != address_size(family) || answer->count == MAX_ADDRESSES)
		return false;
	struct address *address = &answer->addresses[answer->count++];
	*address = (struct address){.family = family};
	memcpy(address->bytes, ns_rr_rdata(*record), address_size(family));
	return true;
}

static enum outcome read_records(ns_msg *message, struct answer *answer)
{
	ns_rr record;
	char owner[NAME_SIZE];
	if (ns_parserr(message, ns_s_qd, 0, &record) < 0 || !name_copy(owner, ns_rr_name(record)))
		return TROUBLE;
	const ns_type wanted = ns_rr_type(record);

	/* A reply that was cut short has the best ports, and that is enough; but an empty one proves nothing. */
	enum outcome outcome = ns_msg_getflag(*message, ns_f_tc) ? TROUBLE : NO_RECORDS;
	for (int i = 0; i < ns_msg_count(*message, ns_s_an); i++) {
		if (ns_parserr(message, ns_s_an, i, &record) < 0)
			return TROUBLE;
		if (ns_rr_class(record) != ns_c_in || !name_equal(ns_rr_name(record), owner))
			continue;
		if (ns_rr_type(record) == wanted) {
			if (!add_record(message, &record, answer))
				return TROUBLE;
			outcome = FOUND;
		} else if (ns_rr_type(record) == ns_t_cname && !read_name(message, &record, owner)) {
			return TROUBLE;
		}
		if (ns_rr_ttl(record) < (uint32_t)answer->ttl)
			answer->ttl = (int32_t)ns_rr_ttl(record);
	}
	return outcome;
}

enum outcome reply_read(const uint8_t *reply, size_t length, struct answer *answer)
{
	ns_msg message;
	if (ns_initparse(reply, (int)length, &message) < 0)
		return TROUBLE;
	switch (ns_msg_getflag(message, ns_f_rcode)) {
	case ns_r_noerror:
		break;
	case ns_r_nxdomain:
		return NO_SUCH_NAME;
	case ns_r_refused:
		return WRONG_ZONE;
	default:
		return TROUBLE;
	}
	const size_t before = answer->count;
	enum outcome outcome = read_records(&message, answer);
	if (outcome != FOUND)
		answer->count = before;
	return outcome;
}
