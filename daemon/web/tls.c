/* What may be negotiated in a TLS handshake, and how one is made. */
#include <sys/socket.h>

#include "core/base/text.h"
#include "daemon/web/access.h"

/* The key exchange that has forward secrecy, as GnuTLS names it for our key. */
static const char *ephemeral_exchange(const Access *access)
{
    return access->key_is_rsa ? "ECDHE-RSA" : "ECDHE-ECDSA";
}

/*
 * GnuTLS takes any cipher that it is given with any key exchange, so it gets the suites of one exchange at a
 * time. TLS 1.3 draws on the same list of ciphers, and so gets its own after them.
 */
static void add_suites(Buffer *text, const Access *access, const char *exchange)
{
    if (access->policy.suites.n == 0) {
        buffer_add(text, ":-" RSA_EXCHANGE);
        return;
    }
    buffer_printf(text, ":-KX-ALL:+%s:+%s:-CIPHER-ALL", exchange, ephemeral_exchange(access));
    FOR_EACH(suite, access->policy.suites)
        if (text_equal(suite->name, exchange))
            buffer_printf(text, ":+%s", suite->value);
    buffer_add(text, ":+AES-128-GCM:+AES-256-GCM:+CHACHA20-POLY1305");
}

/* NULL if memory ran out. */
static const char *make_priorities(Access *access, const char *exchange)
{
    CLEANUP(buffer_done) Buffer text = { 0 };
    const Policy *policy = &access->policy;

    buffer_add(&text, "NORMAL:%SERVER_PRECEDENCE:-VERS-ALL");
    for (int minor = (int)policy->versions.newest; minor >= (int)policy->versions.oldest; minor--)
        buffer_printf(&text, ":+VERS-TLS1.%d", minor);
    add_suites(&text, access, exchange);
    if (policy->curves.n > 0)
        buffer_add(&text, ":-GROUP-ALL");
    FOR_EACH(curve, policy->curves)
        buffer_printf(&text, ":+GROUP-%s", *curve);
    return buffer_text(&text) ? arena_strdup(&access->arena, text.data) : NULL;
}

int access_prepare_tls(Access *access, Error *error)
{
    if (!access->policy.certificate.name)
        return 0;
    int r = access_load_credentials(access, error);
    if (r < 0)
        return r;

    access->priorities = make_priorities(access, ephemeral_exchange(access));
    access->rsa_priorities = make_priorities(access, RSA_EXCHANGE);
    return access->priorities && access->rsa_priorities ? 0 : -ENOMEM;
}

static bool is_allowed(const Pairs *suites, gnutls_kx_algorithm_t exchange, gnutls_cipher_algorithm_t cipher)
{
    return suites_allow(suites, gnutls_kx_get_name(exchange), gnutls_cipher_get_name(cipher));
}

/* A ClientHello has a version and 32 random bytes, the session's id after its length, and the suites after
 * theirs. */
static bool hello_offers(const gnutls_datum_t *hello, const unsigned char suite[2])
{
    size_t at = 2 + 32;

    if (at >= hello->size)
        return false;
    at += 1 + (size_t)hello->data[at];
    if (at + 2 > hello->size)
        return false;

    size_t end = MIN(at + 2 + 256 * (size_t)hello->data[at] + hello->data[at + 1], hello->size);
    for (at += 2; at + 2 <= end; at += 2)
        if (memcmp(hello->data + at, suite, 2) == 0)
            return true;
    return false;
}

static bool offers_allowed_suite(const Access *access, const gnutls_datum_t *hello,
                                 gnutls_kx_algorithm_t wanted)
{
    gnutls_cipher_algorithm_t cipher;
    gnutls_kx_algorithm_t exchange;
    gnutls_mac_algorithm_t mac;
    unsigned char id[2];

    for (size_t i = 0; gnutls_cipher_suite_info(i, id, &exchange, &cipher, &mac, NULL); i++)
        if (exchange == wanted && (mac == GNUTLS_MAC_AEAD || mac == GNUTLS_MAC_SHA1) &&
            is_allowed(&access->policy.suites, exchange, cipher) && hello_offers(hello, id))
            return true;
    return false;
}

static bool needs_rsa_exchange(const Access *access, const gnutls_datum_t *hello)
{
    return access->key_is_rsa && offers_allowed_suite(access, hello, GNUTLS_KX_RSA) &&
           !offers_allowed_suite(access, hello, GNUTLS_KX_ECDHE_RSA);
}

static int before_message(gnutls_session_t session, unsigned type, unsigned when, unsigned is_incoming,
                          const gnutls_datum_t *message)
{
    const Handshake *handshake = gnutls_session_get_ptr(session);

    if (type == GNUTLS_HANDSHAKE_CLIENT_HELLO && needs_rsa_exchange(handshake->access, message))
        return gnutls_priority_set_direct(session, handshake->access->rsa_priorities, NULL);

    /* Go does not mind the key usage of a client's certificate, and only this mode makes GnuTLS overlook it.
     * Before the hellos it would also turn off the extended master secret and encrypt-then-MAC. */
    if (type == GNUTLS_HANDSHAKE_CERTIFICATE_PKT && is_incoming)
        gnutls_session_enable_compatibility_mode(session);
    return 0;
}

static int verify_client(gnutls_session_t session)
{
    Handshake *handshake = gnutls_session_get_ptr(session);

    if (access_judge_client(handshake->access, session, &handshake->fault) < 0)
        return GNUTLS_E_CERTIFICATE_ERROR;
    return 0;
}

int handshake_start(Handshake *handshake, Access *access, int fd)
{
    gnutls_session_t session;

    *handshake = (Handshake){ .access = access_ref(access) };
    if (gnutls_init(&session, GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL) < 0)
        return -ENOMEM;
    handshake->session = session;
    if (gnutls_priority_set_direct(session, access->priorities, NULL) < 0 ||
        gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, access->certificates) < 0)
        return -EIO;

    gnutls_session_set_ptr(session, handshake);
    gnutls_handshake_set_hook_function(session, GNUTLS_HANDSHAKE_ANY, GNUTLS_HOOK_PRE, before_message);
    if (access->policy.asks_clients) {
        gnutls_certificate_server_set_request(session, access->policy.requires_clients ? GNUTLS_CERT_REQUIRE
                                                                                       : GNUTLS_CERT_REQUEST);
        gnutls_session_set_verify_function(session, verify_client);
    }
    gnutls_transport_set_int(session, fd);
    return 0;
}

void handshake_done(Handshake *handshake)
{
    if (handshake->session)
        gnutls_deinit(handshake->session);
    access_unref(handshake->access);
}

/* The ciphers of TLS 1.3 may have been taken for an earlier version. */
static bool suite_is_allowed(const Handshake *handshake)
{
    const Pairs *suites = &handshake->access->policy.suites;
    gnutls_session_t session = handshake->session;

    return gnutls_protocol_get_version(session) == GNUTLS_TLS1_3 ||
           is_allowed(suites, gnutls_kx_get(session), gnutls_cipher_get(session));
}

/* As opposed to a probe that only connects, or a client that speaks no TLS. */
static bool is_failure_of_tls(int code)
{
    return code != GNUTLS_E_PREMATURE_TERMINATION && code != GNUTLS_E_PULL_ERROR &&
           code != GNUTLS_E_PUSH_ERROR && code != GNUTLS_E_UNEXPECTED_PACKET &&
           code != GNUTLS_E_UNEXPECTED_PACKET_LENGTH;
}

static void explain_failure(Handshake *handshake, int code)
{
    if (code == GNUTLS_E_CERTIFICATE_ERROR && *handshake->fault.message)
        return;
    if (code == GNUTLS_E_FATAL_ALERT_RECEIVED)
        error_format(&handshake->fault, "it has turned us down: %s",
                     gnutls_alert_get_name(gnutls_alert_get(handshake->session)) ?: "an unknown alert");
    else if (code == GNUTLS_E_DECRYPTION_FAILED) /* OpenSSL does not encrypt the alert that says so */
        error_format(&handshake->fault, "it may have turned us down: its answer cannot be decrypted");
    else if (code == GNUTLS_E_NO_CIPHER_SUITES || code == GNUTLS_E_UNSUPPORTED_VERSION_PACKET)
        error_format(&handshake->fault, "it offers no version, suite and curve that we can use");
    else if (code == GNUTLS_E_NO_CERTIFICATE_FOUND || code == GNUTLS_E_CERTIFICATE_REQUIRED)
        error_format(&handshake->fault, "it has sent no certificate");
    else
        error_format(&handshake->fault, "%s", gnutls_strerror(code));
}

int handshake_continue(Handshake *handshake)
{
    int r = gnutls_handshake(handshake->session);
    if (r == GNUTLS_E_AGAIN || r == GNUTLS_E_INTERRUPTED)
        return -EAGAIN;
    if (r == 0 && !suite_is_allowed(handshake))
        r = GNUTLS_E_NO_CIPHER_SUITES;
    if (r == 0)
        return 0;

    explain_failure(handshake, r);
    gnutls_alert_send_appropriate(handshake->session, r);
    return is_failure_of_tls(r) ? -EPROTO : -ECONNRESET;
}

/* Takes turns for both ends. Each turn moves at least a socket's buffer, so few are needed. */
static int shake_hands(Handshake *server, gnutls_session_t client)
{
    enum { TURN_LIMIT = 100 };

    for (int turn = 0; turn < TURN_LIMIT; turn++) {
        int code = gnutls_handshake(client);
        if (code < 0 && gnutls_error_is_fatal(code))
            return error_set(&server->fault, -EPROTO, "%s", gnutls_strerror(code));

        int r = handshake_continue(server);
        if (r != -EAGAIN)
            return r;
    }
    return error_set(&server->fault, -EPROTO, "the handshake does not end");
}

DEFINE_CLEANUP(gnutls_session_t, gnutls_deinit)
DEFINE_CLEANUP(gnutls_certificate_credentials_t, gnutls_certificate_free_credentials)

static int try_handshake_over(Access *access, const int ends[2], Error *error)
{
    CLEANUP(gnutls_certificate_free_credentialsp) gnutls_certificate_credentials_t none = NULL;
    CLEANUP(gnutls_deinitp) gnutls_session_t client = NULL;
    CLEANUP(handshake_done) Handshake server = { 0 };

    int r = handshake_start(&server, access, ends[0]);
    if (r < 0)
        return r;

    /* We have no client's key. */
    gnutls_certificate_server_set_request(server.session, GNUTLS_CERT_IGNORE);
    gnutls_session_set_verify_function(server.session, NULL);

    /* %COMPAT overlooks the key usage. */
    if (gnutls_certificate_allocate_credentials(&none) < 0 ||
        gnutls_init(&client, GNUTLS_CLIENT | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL) < 0 ||
        gnutls_priority_set_direct(client, "NORMAL:%COMPAT", NULL) < 0 ||
        gnutls_credentials_set(client, GNUTLS_CRD_CERTIFICATE, none) < 0)
        return -ENOMEM;
    gnutls_transport_set_int(client, ends[1]);

    if (shake_hands(&server, client) < 0)
        return error_set(
            error, -EINVAL,
            "tls: no client could connect with the key of %s and these versions, suites and curves: %s",
            access->policy.certificate.name, server.fault.message);
    return 0;
}

int access_try_handshake(Access *access, Error *error)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return negative_errno();
    int r = try_handshake_over(access, ends, error);
    close(ends[0]);
    close(ends[1]);
    return r;
}
