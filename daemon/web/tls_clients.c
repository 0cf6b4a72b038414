/*
 * Which clients' certificates are trusted. The verdicts are those of Go, and so of Prometheus's own server.
 *
 * GnuTLS would follow only the first issuer of the right name, though an expired root may stand beside its
 * renewal. It also reads the purposes of an authority in another way. So we look for the paths from a client
 * to our authorities, and have GnuTLS verify each of them.
 */
#include <arpa/inet.h>
#include <time.h>

#include "core/base/text.h"
#include "daemon/web/access.h"

/* These bound the work that a stranger's certificates can cause. */
enum { SENT_LIMIT = 16, PATH_LIMIT = 10, STEP_LIMIT = 32 };

typedef struct Search {
    const Certificates *authorities, *sent;
    gnutls_x509_crt_t path[PATH_LIMIT]; /* begins with the client's own */
    unsigned n_steps;
    Error *why; /* the last path has failed */
} Search;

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

/* One that names no extended key usage is good for all. */
static bool is_for_clients(gnutls_x509_crt_t certificate)
{
    for (unsigned i = 0;; i++) {
        char purpose[128];
        size_t size = sizeof(purpose);

        int r = gnutls_x509_crt_get_key_purpose_oid(certificate, i, purpose, &size, NULL);
        if (r == GNUTLS_E_SHORT_MEMORY_BUFFER)
            continue;
        if (r < 0)
            return i == 0 && r == GNUTLS_E_REQUESTED_DATA_NOT_AVAILABLE;
        if (text_equal(purpose, GNUTLS_KP_TLS_WWW_CLIENT) || text_equal(purpose, GNUTLS_KP_ANY))
            return true;
    }
}

static bool is_valid_now(gnutls_x509_crt_t certificate)
{
    Lifetime lifetime;

    return certificate_lifetime(certificate, &lifetime) == 0 && lifetime_includes(&lifetime, time(NULL));
}

/* What holds for each certificate on a path by itself, the authority's too. */
static bool is_usable(Search *search, gnutls_x509_crt_t certificate)
{
    const char *whose = certificate == search->path[0] ? "its certificate" : "an issuer of its certificate";

    if (!is_valid_now(certificate)) {
        error_format(search->why, "%s has expired or is not valid yet", whose);
        return false;
    }
    if (!is_for_clients(certificate)) {
        error_format(search->why, "the extended key usage of %s lacks clientAuth", whose);
        return false;
    }
    return true;
}

/* Signatures and their strength, the right to issue, and the limits on depth and names. */
static bool path_holds(Search *search, unsigned length, gnutls_x509_crt_t authority)
{
    unsigned flags = GNUTLS_PROFILE_TO_VFLAGS(GNUTLS_PROFILE_LOW) | GNUTLS_VERIFY_DO_NOT_ALLOW_SAME,
             faults = 0;
    gnutls_datum_t text;

    if (gnutls_x509_crt_list_verify(search->path, length, &authority, 1, NULL, 0, flags, &faults) < 0)
        return false;
    if (faults != 0 && gnutls_certificate_verification_status_print(faults, GNUTLS_CRT_X509, &text, 0) == 0) {
        error_format(search->why, "%s", text_trim((char *)text.data));
        gnutls_free(text.data);
    }
    return faults == 0;
}

static bool may_follow(Search *search, unsigned length, gnutls_x509_crt_t issuer)
{
    if (search->n_steps == STEP_LIMIT || !gnutls_x509_crt_check_issuer(search->path[length - 1], issuer))
        return false;
    for (unsigned i = 0; i < length; i++)
        if (search->path[i] == issuer)
            return false;
    search->n_steps++;
    return is_usable(search, issuer);
}

/* Goes on from the first `length` certificates of the path. */
static bool reaches_authority(Search *search, unsigned length)
{
    FOR_EACH(authority, *search->authorities)
        if (may_follow(search, length, *authority) && path_holds(search, length, *authority))
            return true;
    if (length == PATH_LIMIT)
        return false;

    FOR_EACH(issuer, *search->sent) {
        if (!may_follow(search, length, *issuer))
            continue;
        search->path[length] = *issuer;
        if (reaches_authority(search, length + 1))
            return true;
    }
    return false;
}

static bool is_trusted(const Certificates *authorities, const Certificates *sent, Error *why)
{
    Search search = { .authorities = authorities, .sent = sent, .path = { sent->items[0] }, .why = why };

    error_format(why, "its certificate is not from one of the clients' authorities");
    if (!is_usable(&search, search.path[0]))
        return false;

    /* A client's own certificate may stand among the authorities. */
    FOR_EACH(authority, *authorities)
        if (gnutls_x509_crt_equals(*authority, search.path[0]))
            return true;
    return reaches_authority(&search, 1);
}

static bool import_sent(Certificates *sent, const gnutls_datum_t *chain, unsigned n)
{
    sent->items = gnutls_calloc(n, sizeof(gnutls_x509_crt_t));
    if (!sent->items)
        return false;

    for (unsigned i = 0; i < n; i++) {
        if (gnutls_x509_crt_init(&sent->items[i]) < 0)
            return false;
        sent->n++;
        if (gnutls_x509_crt_import(sent->items[i], &chain[i], GNUTLS_X509_FMT_DER) < 0)
            return false;
    }
    return true;
}

int access_judge_client(const Access *access, gnutls_session_t session, Error *why)
{
    CLEANUP(certificates_done) Certificates sent = { 0 };
    const Policy *policy = &access->policy;
    unsigned n = 0;

    const gnutls_datum_t *chain = gnutls_certificate_get_peers(session, &n);
    if (!chain || n == 0)
        return policy->requires_clients ? error_set(why, -EACCES, "it has sent no certificate") : 0;
    if (!import_sent(&sent, chain, MIN(n, (unsigned)SENT_LIMIT)))
        return error_set(why, -EACCES, "its certificate cannot be read");
    if (policy->client_ca.name && !is_trusted(&access->authorities, &sent, why))
        return -EACCES;
    if (policy->limits_client_names && !has_name(sent.items[0], &policy->client_names))
        return error_set(why, -EACCES, "its certificate has no name that is in client_allowed_sans");
    return 0;
}
