#include "gofer/broker/http/authority.h"

#include <string.h>

#include "gofer/broker/http/setup.h"
#include "runtime/files.h"
#include "test/unit/harness.h"

#define HOST_KEY HOST_KEY_HEADING "0123456789abcdef0123456789abcdef"

static struct authority open_with(const char *host_key, const char *lineage)
{
	int fd = memory_file(host_key, strlen(host_key));
	struct authority ca;

	ck_assert_int_eq(authority_open(fd, lineage, &ca), 0);
	return ca;
}

/* Whether a guest that has only `old` accepts a server's certificate from the CA made of the rest.
 */
static bool accepts(const struct authority *old, const char *host_key, const char *lineage)
{
	struct authority ca = open_with(host_key, lineage);
	X509 *issued = authority_issue(&ca, "a.test", ca.key);
	X509_STORE_CTX *check = X509_STORE_CTX_new();
	X509_STORE *store = X509_STORE_new();

	ck_assert(issued && X509_STORE_add_cert(store, old->certificate));
	ck_assert(X509_STORE_CTX_init(check, store, issued, NULL));
	bool accepted = X509_verify_cert(check) > 0;

	X509_STORE_CTX_free(check);
	X509_STORE_free(store);
	X509_free(issued);
	authority_drop(&ca);
	return accepted;
}

TEST(a_guest_trusts_a_new_broker_of_its_own_lineage_and_host_only)
{
	struct authority old = open_with(HOST_KEY, "1");

	ck_assert(accepts(&old, HOST_KEY, "1"));
	ck_assert(!accepts(&old, HOST_KEY, "2"));
	ck_assert(!accepts(&old, HOST_KEY_HEADING "fedcba9876543210fedcba9876543210", "1"));
	authority_drop(&old);
}
