#include "gofer/broker/http/authority.h"

#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <unistd.h>

#include "gofer/broker/http/setup.h"
#include "lib/egress.h"

enum {
	SCALAR_SIZE = 32,
	DAYS_BEFORE = 2,
	DAYS_OF_AUTHORITY = 3650,
	DAYS_OF_SERVER = 30,
};

struct extension {
	int nid;
	const char *value;
};

/* An ECPrivateKey on P-256 (RFC 5915) without its public half, which OpenSSL works out. */
struct encoded_key {
	uint8_t opening[7], scalar[SCALAR_SIZE], curve[12];
};

static EVP_PKEY *derive_key(int host_key, const char *lineage)
{
	struct encoded_key encoded = {
		.opening = { 0x30, 0x31, 0x02, 0x01, 0x01, 0x04, SCALAR_SIZE },
		.curve = { 0xa0, 0x0a, 0x06, 0x08, 0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07 },
	};
	const uint8_t *bytes = (const uint8_t *)&encoded;
	uint8_t secret[HOST_KEY_SIZE];
	EVP_PKEY *key = NULL;

	if (pread(host_key, secret, sizeof(secret), HOST_KEY_OFFSET) == sizeof(secret) &&
	    HMAC(EVP_sha256(), secret, sizeof(secret), (const uint8_t *)lineage, strlen(lineage),
		 encoded.scalar, NULL)) {
		encoded.scalar[0] >>= 1; /* below the order of the curve */
		key = d2i_PrivateKey(EVP_PKEY_EC, NULL, &bytes, sizeof(encoded));
	}
	explicit_bzero(secret, sizeof(secret));
	explicit_bzero(&encoded, sizeof(encoded));
	return key;
}

static bool describe(X509 *made, const char *name, EVP_PKEY *key, int days)
{
	uint64_t serial;

	return X509_set_version(made, X509_VERSION_3) &&
	       RAND_bytes((uint8_t *)&serial, sizeof(serial)) == 1 &&
	       ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) &&
	       X509_time_adj_ex(X509_getm_notBefore(made), -DAYS_BEFORE, 0, NULL) &&
	       X509_time_adj_ex(X509_getm_notAfter(made), days, 0, NULL) &&
	       X509_NAME_add_entry_by_NID(X509_get_subject_name(made), NID_commonName, MBSTRING_ASC,
					  (const uint8_t *)name, -1, -1, 0) &&
	       X509_set_pubkey(made, key);
}

static bool sign(X509 *made, const struct authority *by, const struct extension *extensions)
{
	X509V3_CTX context = { 0 };
	bool done = X509_set_issuer_name(made, X509_get_subject_name(by->certificate));

	X509V3_set_ctx(&context, by->certificate, made, NULL, NULL, 0);
	for (const struct extension *e = extensions; done && e->nid; e++) {
		X509_EXTENSION *encoded = X509V3_EXT_nconf_nid(NULL, &context, e->nid, e->value);

		done = encoded && X509_add_ext(made, encoded, -1);
		X509_EXTENSION_free(encoded);
	}
	return done && X509_sign(made, by->key, EVP_sha256()) > 0;
}

int authority_open(int host_key, const char *lineage, struct authority *ret)
{
	static const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
		{ NID_key_usage, "critical,keyCertSign" },
		{ NID_subject_key_identifier, "hash" },
		{ 0 },
	};
	struct authority ca = { derive_key(host_key, lineage), X509_new() };
	char name[ub_common_name];

	(void)snprintf(name, sizeof(name), "Redoubt sandbox %s", lineage);
	if (!ca.key || !ca.certificate ||
	    !describe(ca.certificate, name, ca.key, DAYS_OF_AUTHORITY) ||
	    !sign(ca.certificate, &ca, extensions)) {
		authority_drop(&ca);
		return -EIO;
	}
	*ret = ca;
	return 0;
}

void authority_drop(struct authority *ca)
{
	EVP_PKEY_free(ca->key);
	X509_free(ca->certificate);
	*ca = (struct authority){ 0 };
}

X509 *authority_issue(const struct authority *ca, const char *host, EVP_PKEY *key)
{
	char names[sizeof("DNS:") + EGRESS_NAME_SIZE];
	const struct extension extensions[] = {
		{ NID_subject_alt_name, names },
		{ NID_basic_constraints, "critical,CA:FALSE" },
		{ NID_key_usage, "critical,digitalSignature" },
		{ NID_ext_key_usage, "serverAuth" },
		{ NID_authority_key_identifier, "keyid" },
		{ 0 },
	};
	struct in6_addr address;
	/* A comma would begin another name. */
	X509 *made = strchr(host, ',') ? NULL : X509_new();

	(void)snprintf(names, sizeof(names), "%s:%s",
		       egress_address_parse(host, &address) == 0 ? "IP" : "DNS", host);
	if (made && describe(made, "Redoubt broker", key, DAYS_OF_SERVER) &&
	    sign(made, ca, extensions))
		return made;
	X509_free(made);
	return NULL;
}
