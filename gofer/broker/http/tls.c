#include "gofer/broker/http/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <time.h>

#include "gofer/broker/http/base64.h"
#include "gofer/broker/http/text.h"
#include "lib/certificates.h"
#include "lib/egress.h"
#include "lib/error.h"

#define PROTOCOLS "\x08http/1.1"

static struct {
	const struct authority *ca;
	const char *roots;
	SSL_CTX *toward[SIDE_COUNT];
	EVP_PKEY *server_key;
} shared;

static bool is_not_space(uint8_t c)
{
	return c > ' ';
}

static void decode_lines(struct reader lines, struct buffer *out)
{
	SCOPED(buffer) struct buffer digits = { 0 };

	for (; lines.left; text_take(&lines, 1))
		buffer_add(&digits, text_span(&lines, is_not_space));
	base64_decode(buffer_view(&digits), out);
}

static void trust_if_it_holds(struct reader root, const X509_NAME *name, X509_STORE *store)
{
	struct reader wanted;

	if (!X509_NAME_get0_der(name, &wanted.at, &wanted.left) ||
	    !memmem(root.at, root.left, wanted.at, wanted.left))
		return;
	X509 *parsed = d2i_X509(NULL, &root.at, (long)root.left);

	if (parsed)
		X509_STORE_add_cert(store, parsed);
	X509_free(parsed);
}

/* OpenSSL takes a tenth of a second to parse a whole bundle, so it gets the roots that may matter.
 */
static int verify_server(X509_STORE_CTX *context, void *unused)
{
	STACK_OF(X509) *chain = X509_STORE_CTX_get0_untrusted(context);
	struct reader block, lines;

	for (const char *text = shared.roots; certificates_next(&text, &block, &lines);) {
		SCOPED(buffer) struct buffer root = { 0 };

		decode_lines(lines, &root);
		for (int i = 0; i < sk_X509_num(chain); i++)
			trust_if_it_holds(buffer_view(&root),
					  X509_get_issuer_name(sk_X509_value(chain, i)),
					  X509_STORE_CTX_get0_store(context));
	}
	return X509_verify_cert(context) > 0;
}

static int choose_protocol(SSL *ssl, const uint8_t **chosen, uint8_t *chosen_len,
			   const uint8_t *offers, unsigned offers_len, void *unused)
{
	struct reader list = reader_of(offers, offers_len), offer;
	int verdict = SSL_TLSEXT_ERR_ALERT_FATAL;

	for (uint8_t len; READ(&list, &len) == 0 && reader_take(&list, len, &offer) == 0;) {
		if (text_is(offer, "http/1.1") || (verdict && text_is(offer, "http/1.0"))) {
			*chosen = offer.at;
			*chosen_len = len;
			verdict = SSL_TLSEXT_ERR_OK;
		}
	}
	return verdict;
}

static SSL_CTX *new_context(const SSL_METHOD *method)
{
	SSL_CTX *context = SSL_CTX_new(method);

	if (!context)
		return NULL;
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_options(context,
			    SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_CLEANSE_PLAINTEXT);
	SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_num_tickets(context, 0);
	return context;
}

int tls_start(const struct authority *ca, const char *roots)
{
	SSL_CTX *server = new_context(TLS_server_method());
	SSL_CTX *client = new_context(TLS_client_method());

	shared = (__typeof__(shared)){
		ca, roots, { [SIDE_GUEST] = server, [SIDE_SERVER] = client }, EVP_EC_gen("P-256")
	};
	if (!server || !client || !shared.server_key ||
	    SSL_CTX_set_alpn_protos(client, (const uint8_t *)PROTOCOLS, strlen(PROTOCOLS)))
		return -EIO;
	SSL_CTX_set_alpn_select_cb(server, choose_protocol, NULL);
	SSL_CTX_set_verify(client, SSL_VERIFY_PEER, NULL);
	SSL_CTX_set_cert_verify_callback(client, verify_server, NULL);
	/* The C library opens the time zone's file when it first converts a time. */
	tzset();
	return 0;
}

static bool pose_as(SSL *ssl, const char *host)
{
	X509 *certificate = authority_issue(shared.ca, host, shared.server_key);
	bool done = certificate && SSL_use_certificate(ssl, certificate) &&
		    SSL_use_PrivateKey(ssl, shared.server_key);

	X509_free(certificate);
	SSL_set_accept_state(ssl);
	return done;
}

static bool insist_on(SSL *ssl, const char *host)
{
	X509_VERIFY_PARAM *check = SSL_get0_param(ssl);
	struct in6_addr address;

	SSL_set_connect_state(ssl);
	if (egress_address_parse(host, &address) == 0)
		return X509_VERIFY_PARAM_set1_ip_asc(check, host);
	X509_VERIFY_PARAM_set_hostflags(check, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	return *host && X509_VERIFY_PARAM_set1_host(check, host, 0) &&
	       SSL_set_tlsext_host_name(ssl, host);
}

int tls_open(struct tls *t, enum side peer, const char *host)
{
	*t = (struct tls){ shared.toward[peer] ? SSL_new(shared.toward[peer]) : NULL };
	if (!t->ssl)
		return -ENOMEM;
	SSL_set_bio(t->ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
	if (!SSL_get_rbio(t->ssl) || !SSL_get_wbio(t->ssl))
		return -ENOMEM;
	return (peer == SIDE_GUEST ? pose_as : insist_on)(t->ssl, host) ? 0 : -ENOMEM;
}

void tls_drop(struct tls *t)
{
	SSL_free(t->ssl);
	buffer_drop(&t->wire);
}

int tls_feed(struct tls *t, struct reader bytes)
{
	BIO *in = SSL_get_rbio(t->ssl);

	if (!bytes.left)
		BIO_set_mem_eof_return(in, 0);
	return !bytes.left || BIO_write(in, bytes.at, (int)bytes.left) > 0 ? 0 : -ENOMEM;
}

size_t tls_unread(const struct tls *t)
{
	return BIO_ctrl_pending(SSL_get_rbio(t->ssl));
}

static void collect(struct tls *t)
{
	BIO *out = SSL_get_wbio(t->ssl);
	char *bytes;
	long len = BIO_get_mem_data(out, &bytes);

	if (len <= 0)
		return;
	if (!t->closed)
		buffer_add(&t->wire, reader_of(bytes, (size_t)len));
	IGNORE(BIO_reset(out));
}

static int failure(const struct tls *t)
{
	long verdict = SSL_get_verify_result(t->ssl);
	const char *reason = verdict == X509_V_OK ? ERR_reason_error_string(ERR_peek_error())
						  : X509_verify_cert_error_string(verdict);

	return error_set(-EPROTO, "%s", reason ?: "the connection ended");
}

int tls_read(struct tls *t, struct buffer *plain)
{
	static uint8_t record[SSL3_RT_MAX_PLAIN_LENGTH];
	int len;

	ERR_clear_error();
	while ((len = SSL_read(t->ssl, record, sizeof(record))) > 0)
		buffer_add(plain, reader_of(record, (size_t)len));
	int error = SSL_get_error(t->ssl, len);

	collect(t);
	if (t->wire.failed)
		return error_system(-ENOMEM, "TLS");
	return error == SSL_ERROR_WANT_READ     ? -EAGAIN
	       : error == SSL_ERROR_ZERO_RETURN ? 0
						: failure(t);
}

bool tls_established(const struct tls *t)
{
	return SSL_is_init_finished(t->ssl);
}

int tls_write(struct tls *t, struct buffer *plain)
{
	struct reader bytes = buffer_view(plain);
	bool done = !bytes.left || SSL_write(t->ssl, bytes.at, (int)bytes.left) > 0;

	buffer_consume(plain, bytes.left);
	collect(t);
	return done && !t->wire.failed ? 0 : -EPROTO;
}

void tls_close(struct tls *t, bool notice)
{
	if (notice && !t->closed && tls_established(t))
		SSL_shutdown(t->ssl);
	collect(t);
	t->closed = true;
}

void tls_reject(struct tls *t)
{
	static const uint8_t alert[] = {
		SSL3_RT_ALERT, TLS1_2_VERSION_MAJOR,  TLS1_2_VERSION_MINOR, 0, 2,
		SSL3_AL_FATAL, SSL_AD_BAD_CERTIFICATE
	};

	buffer_add(&t->wire, reader_of(alert, sizeof(alert)));
	t->closed = true;
}
