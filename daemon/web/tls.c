/* The part of an Access that is about TLS: our certificate, what may be negotiated, and the clients'
 * certificates. */
#include <arpa/inet.h>
#include <gnutls/x509.h>

#include "core/base/text.h"
#include "daemon/web/access.h"

static gnutls_datum_t datum_of(const Pem *pem)
{
    return (gnutls_datum_t){ (unsigned char *)pem->bytes, (unsigned)pem->length };
}

static int load_certificates(Access *access, Error *error)
{
    const Policy *policy = &access->policy;
    gnutls_datum_t certificate = datum_of(&policy->certificate), key = datum_of(&policy->key),
                   authorities = datum_of(&policy->client_ca);

    if (gnutls_certificate_allocate_credentials(&access->certificates) < 0)
        return -ENOMEM;
    int r =
        gnutls_certificate_set_x509_key_mem(access->certificates, &certificate, &key, GNUTLS_X509_FMT_PEM);
    if (r == GNUTLS_E_MEMORY_ERROR)
        return -ENOMEM;
    if (r < 0)
        return error_set(error, -EINVAL,
                         "tls: %s and %s are not a PEM certificate and its unencrypted key: %s",
                         policy->certificate.name, policy->key.name, gnutls_strerror(r));

    r = policy->client_ca.name
            ? gnutls_certificate_set_x509_trust_mem(access->certificates, &authorities, GNUTLS_X509_FMT_PEM)
            : 1;
    if (r == GNUTLS_E_MEMORY_ERROR)
        return -ENOMEM;
    return r > 0 ? 0 : error_set(error, -EINVAL, "tls: %s has no PEM certificate", policy->client_ca.name);
}

/* Finds when the first of the chain expires. Returns 1 if our key is of RSA. */
static int inspect_chain(Access *access)
{
    gnutls_x509_crt_t *chain;
    unsigned n;

    if (gnutls_certificate_get_x509_crt(access->certificates, 0, &chain, &n) < 0)
        return -ENOMEM;
    int algorithm = gnutls_x509_crt_get_pk_algorithm(chain[0], NULL);
    bool has_failed = algorithm < 0;
    for (unsigned i = 0; i < n; i++) {
        time_t expires_at = gnutls_x509_crt_get_expiration_time(chain[i]);

        has_failed |= expires_at == -1;
        if (i == 0 || expires_at < access->expires_at)
            access->expires_at = expires_at;
        gnutls_x509_crt_deinit(chain[i]);
    }
    gnutls_free(chain);
    return has_failed ? -ENOMEM : algorithm == GNUTLS_PK_RSA;
}

/* The suites that fit our key come first. TLS 1.3 draws on the same list of ciphers, and so gets its own
 * after them. */
static void add_suites(Buffer *text, const Pairs *suites, bool is_rsa)
{
    buffer_add(text, suites->n > 0 ? ":-KX-ALL:-CIPHER-ALL" : ":-RSA");
    FOR_EACH(suite, *suites)
        if (text_ends_with(suite->name, is_rsa ? "RSA" : "ECDSA"))
            buffer_printf(text, ":+%s:+%s", suite->name, suite->value);
    if (suites->n > 0)
        buffer_printf(text, ":+ECDHE-%s:+AES-128-GCM:+AES-256-GCM:+CHACHA20-POLY1305",
                      is_rsa ? "RSA" : "ECDSA");
}

int access_prepare_tls(Access *access, Error *error)
{
    CLEANUP(buffer_done) Buffer text = { 0 };
    const Policy *policy = &access->policy;

    if (!policy->certificate.name)
        return 0;
    int is_rsa = load_certificates(access, error) ?: inspect_chain(access);
    if (is_rsa < 0)
        return is_rsa;

    buffer_printf(&text, "NORMAL:%%SERVER_PRECEDENCE:-VERS-ALL%s",
                  policy->versions.n > 0 ? "" : ":+VERS-TLS1.3:+VERS-TLS1.2");
    FOR_EACH(version, policy->versions)
        buffer_printf(&text, ":+VERS-%s", *version);
    add_suites(&text, &policy->suites, is_rsa);
    buffer_add(&text, policy->curves.n > 0 ? ":-GROUP-ALL" : "");
    FOR_EACH(curve, policy->curves)
        buffer_printf(&text, ":+GROUP-%s", *curve);
    access->priorities = buffer_text(&text) ? arena_strdup(&access->arena, text.data) : NULL;
    return access->priorities ? 0 : -ENOMEM;
}

static bool has_name(gnutls_x509_crt_t certificate, const Strings *allowed)
{
    for (unsigned i = 0;; i++) {
        char name[1024], address[INET6_ADDRSTRLEN];
        size_t size = sizeof(name) - 1;

        int type = gnutls_x509_crt_get_subject_alt_name(certificate, i, name, &size, NULL);
        if (type == GNUTLS_E_SHORT_MEMORY_BUFFER)
            continue;
        if (type < 0)
            return false;
        name[size] = '\0';
        if (type == GNUTLS_SAN_IPADDRESS &&
            (size == sizeof(struct in_addr) || size == sizeof(struct in6_addr)) &&
            strings_have(allowed, inet_ntop(size == sizeof(struct in_addr) ? AF_INET : AF_INET6, name,
                                            address, sizeof(address))))
            return true;
        if ((type == GNUTLS_SAN_DNSNAME || type == GNUTLS_SAN_RFC822NAME || type == GNUTLS_SAN_URI) &&
            strlen(name) == size && strings_have(allowed, name))
            return true;
    }
}

static bool is_named(const gnutls_datum_t *der, const Strings *allowed)
{
    gnutls_x509_crt_t certificate;

    if (gnutls_x509_crt_init(&certificate) < 0)
        return false;
    bool has =
        gnutls_x509_crt_import(certificate, der, GNUTLS_X509_FMT_DER) == 0 && has_name(certificate, allowed);
    gnutls_x509_crt_deinit(certificate);
    return has;
}

static int verify_client(gnutls_session_t session)
{
    gnutls_typed_vdata_st purpose = { GNUTLS_DT_KEY_PURPOSE_OID, (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT,
                                      0 };
    const Policy *policy = &((const Access *)gnutls_session_get_ptr(session))->policy;
    unsigned n = 0, faults = 0;

    const gnutls_datum_t *chain = gnutls_certificate_get_peers(session, &n);
    if (!chain || n == 0)
        return policy->requires_clients;
    if (policy->client_ca.name &&
        (gnutls_certificate_verify_peers(session, &purpose, 1, &faults) < 0 || faults != 0))
        return 1;
    return policy->limits_client_names && !is_named(chain, &policy->client_names);
}

int access_start_session(Access *access, int fd, gnutls_session_t *session)
{
    if (gnutls_init(session, GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL) < 0) {
        *session = NULL;
        return -ENOMEM;
    }
    if (gnutls_priority_set_direct(*session, access->priorities, NULL) < 0 ||
        gnutls_credentials_set(*session, GNUTLS_CRD_CERTIFICATE, access->certificates) < 0)
        return -EIO;
    if (access->policy.asks_clients) {
        gnutls_certificate_server_set_request(
            *session, access->policy.requires_clients ? GNUTLS_CERT_REQUIRE : GNUTLS_CERT_REQUEST);
        gnutls_session_set_ptr(*session, access);
        gnutls_session_set_verify_function(*session, verify_client);
    }
    gnutls_transport_set_int(*session, fd);
    return 0;
}

bool access_allows_suite(const Access *access, gnutls_session_t session)
{
    FOR_EACH(suite, access->policy.suites)
        if (text_equal(suite->name, gnutls_kx_get_name(gnutls_kx_get(session))) &&
            text_equal(suite->value, gnutls_cipher_get_name(gnutls_cipher_get(session))))
            return true;
    return access->policy.suites.n == 0 || gnutls_protocol_get_version(session) == GNUTLS_TLS1_3;
}
