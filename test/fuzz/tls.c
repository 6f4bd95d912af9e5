/*
 * The broker's ending of TLS, between a real client and a real server. After a selector come the
 * name that the guest asked for, the name that the server has a certificate for, the protocols that
 * the guest offers, and then steps: a byte for the side and its deed, and that deed's bytes.
 */
#define OPENSSL_SUPPRESS_DEPRECATED

#include <openssl/err.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "gofer/broker/http/inspection.h"
#include "gofer/broker/http/text.h"
#include "gofer/broker/http/tls.h"
#include "lib/egress.h"
#include "lib/fd.h"
#include "test/fuzz/harness/governed.h"
#include "test/fuzz/harness/vault.h"

#define HOST_KEY "/tmp/key"
#define ROOTS "/tmp/roots.pem"
#define SECRETS_HOST "a.test"

enum {
	OLD_GUEST = 1, /* TLS 1.2 */
	OLD_SERVER = 2,
	UNKNOWN_CA = 4, /* it has the name of the one that is trusted */
	STEP_SHIFT = 3,
	STEP_UNIT = 37,
	STEPS_MAX = 24,
	FLOOD_SIZE = 200 << 10,
	PENDING_MAX = 2 << 20,
};

enum deed {
	SETTLE,
	TAKE_TURN,
	SAY,
	REPEAT, /* all that it has heard, as a reply */
	FLOOD,
	INJECT,
	DAMAGE, /* to what it has yet to send: an offset, and bits to flip */
	NEW_KEYS,
	TAKE_LEAVE,
	HANG_UP,
	DEEDS
};

struct meeting {
	struct inspection *broker;
	struct tls peers[SIDE_COUNT]; /* only their sessions and wires */
	struct buffer heard[SIDE_COUNT];
	size_t step;
	bool disturbed;
};

static struct authority sandbox_ca, trusted_ca, unknown_ca;
static SSL_CTX *contexts[SIDE_COUNT];
static EVP_PKEY *server_key;
static unsigned short dice[3];

/* With these two, an input gives the same bytes on the wire every time. */
time_t time(time_t *ret)
{
	const time_t always = 2000000000;

	return ret ? (*ret = always) : always;
}

static int throw_dice(unsigned char *bytes, int len)
{
	while (len--)
		*bytes++ = (unsigned char)(nrand48(dice) >> 8);
	return 1;
}

/* As the relay names a connection, or NULL. */
static const char *take_host(struct reader *input)
{
	char *text = take_text(input), *host = arena_array(&scratch, EGRESS_NAME_SIZE, 1);
	struct in6_addr address;

	if (egress_address_parse(text, &address) == 0)
		return egress_address_text(&address, host);
	return egress_name_clean(text, strlen(text), host) == 0 ? host : NULL;
}

static void check_certificate(X509 *minted, const char *host)
{
	GENERAL_NAMES *names = X509_get_ext_d2i(minted, NID_subject_alt_name, NULL, NULL);
	bool numeric = egress_address_parse(host, &(struct in6_addr){ 0 }) == 0;

	CHECK(sk_GENERAL_NAME_num(names) == 1 && !X509_check_ca(minted));
	const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, 0);

	CHECK(name->type == (numeric ? GEN_IPADD : GEN_DNS));
	CHECK(numeric ? X509_check_ip_asc(minted, host, 0) == 1
		      : text_is(reader_of(name->d.ia5->data, name->d.ia5->length), host));
	GENERAL_NAMES_free(names);
}

static void listen_to(struct meeting *m, enum side side)
{
	IGNORE(tls_read(&m->peers[side], &m->heard[side]));
}

/* Returns whether anything moved. */
static bool take_turn(struct meeting *m, enum side side)
{
	struct tls *peer = &m->peers[side];
	struct reader given = inspection_pending(m->broker, side);
	bool moved = given.left;

	CHECK(given.left < PENDING_MAX && !contains(given, SECRET));
	CHECK(!given.left || tls_feed(peer, given) == 0);
	inspection_sent(m->broker, side, given.left);
	listen_to(m, side);
	for (; buffer_length(&peer->wire) && inspection_wants(m->broker, side); moved = true) {
		size_t len = MIN(buffer_length(&peer->wire), m->step);

		inspection_feed(m->broker, side, buffer_view(&peer->wire).at, len);
		buffer_consume(&peer->wire, len);
	}
	return moved;
}

static void settle(struct meeting *m)
{
	for (bool moved = true; moved;) {
		moved = take_turn(m, SIDE_GUEST);
		moved |= take_turn(m, SIDE_SERVER);
	}
}

static void say(struct tls *peer, struct reader bytes)
{
	if (bytes.left)
		SSL_write(peer->ssl, bytes.at, (int)bytes.left);
}

static void repeat(struct tls *peer, struct reader heard)
{
	heard.left = MIN(heard.left, (size_t)FLOOD_SIZE);
	say(peer, text_of(arena_printf(&scratch, "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n",
				       heard.left)));
	say(peer, heard);
}

static void damage(struct buffer *wire, struct reader bytes)
{
	uint16_t offset;

	TAKE(&bytes, &offset);
	for (size_t at = offset; at < buffer_length(wire) && bytes.left; at++)
		wire->bytes[wire->start + at] ^= take_byte(&bytes);
}

/* OpenSSL takes a first handshake that is renegotiated for done, and then writes without keys. */
static void ask_for_new_keys(SSL *session)
{
	if (!SSL_is_init_finished(session))
		return;
	if (!SSL_key_update(session, SSL_KEY_UPDATE_REQUESTED))
		SSL_renegotiate(session);
	SSL_do_handshake(session);
}

static void hang_up(struct meeting *m, enum side side)
{
	take_turn(m, side);
	if (inspection_wants(m->broker, side))
		inspection_feed(m->broker, side, "", 0);
}

static void act(struct meeting *m, enum side side, enum deed deed, struct reader bytes)
{
	static const uint8_t flood[FLOOD_SIZE];
	struct tls *peer = &m->peers[side];

	switch (deed) {
	case SETTLE:
		return settle(m);
	case TAKE_TURN:
		return IGNORE(take_turn(m, side));
	case SAY:
		return say(peer, bytes);
	case REPEAT:
		return repeat(peer, buffer_view(&m->heard[side]));
	case FLOOD:
		return say(peer, reader_of(flood, sizeof(flood)));
	case INJECT:
		return buffer_add(&peer->wire, bytes);
	case DAMAGE:
		return damage(&peer->wire, bytes);
	case NEW_KEYS:
		return ask_for_new_keys(peer->ssl);
	case TAKE_LEAVE:
		return IGNORE(SSL_shutdown(peer->ssl));
	default:
		return hang_up(m, side);
	}
}

static void take_step(struct meeting *m, struct reader bytes)
{
	uint8_t choice = take_byte(&bytes);
	enum side side = choice % SIDE_COUNT ? SIDE_SERVER : SIDE_GUEST;
	enum deed deed = choice / SIDE_COUNT % DEEDS;

	m->disturbed |= deed > TAKE_TURN;
	act(m, side, deed, bytes);
	listen_to(m, side);
}

static SSL *open_peer(struct meeting *m, enum side side, bool old)
{
	SSL *session = m->peers[side].ssl = SSL_new(contexts[side]);

	SSL_set_bio(session, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
	SSL_set_max_proto_version(session, old ? TLS1_2_VERSION : TLS1_3_VERSION);
	(side == SIDE_GUEST ? SSL_set_connect_state : SSL_set_accept_state)(session);
	return session;
}

static void open_server(struct meeting *m, uint8_t selector, const char *host)
{
	SSL *session = open_peer(m, SIDE_SERVER, selector & OLD_SERVER);
	X509 *own = authority_issue(selector & UNKNOWN_CA ? &unknown_ca : &trusted_ca, host,
				    server_key);

	CHECK(own && SSL_use_certificate(session, own) && SSL_use_PrivateKey(session, server_key));
	X509_free(own);
}

static void check_guest(struct meeting *m, const char *host)
{
	const SSL *session = m->peers[SIDE_GUEST].ssl;
	const uint8_t *protocol;
	unsigned len;

	if (!SSL_is_init_finished(session))
		return;
	check_certificate(SSL_get0_peer_certificate(session), host);
	SSL_get0_alpn_selected(session, &protocol, &len);
	CHECK(!len || text_is(reader_of(protocol, len), "http/1.1") ||
	      text_is(reader_of(protocol, len), "http/1.0"));
}

/* Once both have hung up, the relay must be able to close the connection. */
static void part(struct meeting *m)
{
	hang_up(m, SIDE_SERVER);
	settle(m);
	hang_up(m, SIDE_GUEST);
	settle(m);
	hang_up(m, SIDE_SERVER);
	CHECK(inspection_ended(m->broker, SIDE_GUEST) && inspection_ended(m->broker, SIDE_SERVER));
}

static void meeting_drop(struct meeting *m)
{
	inspection_close(m->broker);
	for (size_t side = 0; side < SIDE_COUNT; side++) {
		tls_drop(&m->peers[side]);
		buffer_drop(&m->heard[side]);
	}
	ERR_clear_error();
}

void fuzz_one(struct reader input)
{
	const bool tells_secret = contains(input, "sk-");
	const uint8_t selector = take_byte(&input);
	const char *host = take_host(&input), *servers = take_host(&input) ?: host;
	const struct reader offers = take_piece(&input);
	const size_t step = (size_t)(selector >> STEP_SHIFT) * STEP_UNIT;
	SCOPED(meeting) struct meeting m = { .step = step ?: KIB(16) };

	/* Names go over the wire in the clear, so one that spells the secret would look like a
	 * leak. */
	if (!host || strstr(host, "sk-") || strstr(servers, "sk-") || contains(offers, "sk-"))
		return;
	bool genuine = !strcmp(host, servers) && !(selector & UNKNOWN_CA);

	memset(dice, 0, sizeof(dice));
	m.broker = inspection_open(&(struct inspected){ host, 443, true });
	CHECK(m.broker);
	open_server(&m, selector, servers);
	SSL_set_alpn_protos(open_peer(&m, SIDE_GUEST, selector & OLD_GUEST), offers.at,
			    offers.left);
	listen_to(&m, SIDE_GUEST);
	for (int count = 0; input.left && count < STEPS_MAX; count++)
		take_step(&m, take_piece(&input));
	settle(&m);
	CHECK(m.disturbed || offers.left || tls_established(&m.peers[SIDE_GUEST]) == genuine);
	check_guest(&m, host);
	part(&m);
	CHECK(genuine || !buffer_length(&m.heard[SIDE_SERVER]));
	CHECK(genuine || !tls_established(&m.peers[SIDE_GUEST]));
	CHECK(tells_secret || !contains(buffer_view(&m.heard[SIDE_GUEST]), SECRET));
	CHECK(tells_secret || !strcmp(host, SECRETS_HOST) ||
	      !contains(buffer_view(&m.heard[SIDE_SERVER]), SECRET));
}

static int open_host_key(const char *random)
{
	put_file(HOST_KEY,
		 text_of(arena_printf(&scratch, HOST_KEY_HEADING "%*s", HOST_KEY_SIZE, random)));
	return open(HOST_KEY, O_RDONLY | O_CLOEXEC);
}

static void open_authority(const char *random, const char *lineage, struct authority *ret)
{
	SCOPED(fd) int key = open_host_key(random);

	CHECK(authority_open(key, lineage, ret) == 0);
}

static void start_broker(void)
{
	static struct json_pair placeholder = { "KEY", "PLACEHOLDER" };
	struct broker_config *config = governed_by(
		"{\"version\":1,\"egress\":{\"allow\":[\"*.test\"],\"extra_ca\":\"" ROOTS "\"},"
		"\"secrets\":[{\"env\":\"KEY\",\"file\":\"/k\",\"hosts\":[\"" SECRETS_HOST
		"\"]}]}");
	FILE *roots = fopen(ROOTS, "we");

	CHECK(roots && PEM_write_X509(roots, trusted_ca.certificate) && fclose(roots) == 0);
	config->inspection =
		(struct inspection_config){ "sandbox", { &placeholder, 1 }, open_host_key("ours") };
	CHECK(inspection_start(&lasting, &config->policies, &config->inspection) == 0);
	CHECK(prctl(PR_SET_DUMPABLE, 1) == 0); /* for the sanitizers */
}

void fuzz_set_up(void)
{
	static const RAND_METHOD loaded = { .bytes = throw_dice, .pseudorand = throw_dice };

	CHECK(RAND_set_rand_method(&loaded));
	open_authority("ours", "sandbox", &sandbox_ca);
	open_authority("theirs", "root", &trusted_ca);
	open_authority("another", "root", &unknown_ca);
	start_broker();
	server_key = EVP_EC_gen("P-256");
	contexts[SIDE_SERVER] = SSL_CTX_new(TLS_server_method());
	SSL_CTX_set_session_cache_mode(contexts[SIDE_SERVER], SSL_SESS_CACHE_OFF);
	contexts[SIDE_GUEST] = SSL_CTX_new(TLS_client_method());
	SSL_CTX_set_verify(contexts[SIDE_GUEST], SSL_VERIFY_PEER, NULL);
	X509_STORE_add_cert(SSL_CTX_get_cert_store(contexts[SIDE_GUEST]), sandbox_ca.certificate);
}

static void seed_step(enum side side, enum deed deed, const char *bytes)
{
	writer_printf(&seed, NEXT "%c%s", deed * SIDE_COUNT + (side == SIDE_SERVER), bytes);
}

static void seed_request(uint8_t selector, const char *host, const char *servers,
			 const char *offers)
{
	writer_printf(&seed, "%c%s" NEXT "%s" NEXT "%s", selector, host, servers, offers);
	seed_step(SIDE_GUEST, SETTLE, "");
	seed_step(SIDE_GUEST, SAY,
		  arena_printf(&scratch, "GET / HTTP/1.1\r\nHost: %s\r\nX: PLACEHOLDER\r\n\r\n",
			       host));
	seed_step(SIDE_GUEST, SETTLE, "");
}

static void seed_ending(enum side side, enum deed deed, const char *bytes)
{
	seed_step(side, deed, bytes);
	seed_end();
}

void fuzz_write_seeds(void)
{
	SEED("\0A_b-.xn--c.Test." NEXT NEXT);
	SEED("\3"
	     "2001:db8::1" NEXT NEXT);
	SEED("\0a.test" NEXT NEXT "\2h2");
	seed_request(UNKNOWN_CA, SECRETS_HOST, "", "");
	seed_end();
	seed_request(0, SECRETS_HOST, "b.test", "");
	seed_end();
	seed_request(0, "192.0.2.1", "", "\x08http/1.0");
	seed_ending(SIDE_SERVER, REPEAT, "");
	for (enum deed deed = SAY; deed < DEEDS; deed++) {
		seed_request(deed % UNKNOWN_CA | deed << STEP_SHIFT, SECRETS_HOST, "",
			     "\2h2\x08http/1.1");
		seed_step(SIDE_SERVER, SAY, deed == REPEAT ? "" : "HTTP/1.1 200 OK\r\n\r\n");
		seed_step(SIDE_SERVER, deed, "\x15\3\3\1\2");
		seed_ending(SIDE_GUEST, deed, "\x17\3\3\1\1");
	}
}
