/* Loads our certificate and key, and the clients' authorities. */
#include <gnutls/abstract.h>
#include <time.h>

#include "daemon/web/access.h"

enum { CHAIN_LIMIT = 16 };

/*
 * Many certificates have the key usage keyEncipherment alone. Go signs with them all the same, and GnuTLS
 * would not, so it is not told the usage. Returns GnuTLS's error code.
 */
static int set_key_pair(Access *access, const Certificates *chain)
{
    gnutls_datum_t text = datum_of(&access->policy.key);
    gnutls_pcert_st served[CHAIN_LIMIT];
    unsigned n = chain->n;
    gnutls_privkey_t key;

    int r = gnutls_privkey_init(&key);
    if (r < 0)
        return r;
    r = gnutls_privkey_import_x509_raw(key, &text, GNUTLS_X509_FMT_PEM, NULL, 0);
    if (r >= 0)
        r = gnutls_pcert_import_x509_list(served, chain->items, &n, 0);
    if (r < 0) {
        gnutls_privkey_deinit(key);
        return r;
    }
    gnutls_pubkey_set_key_usage(served[0].pubkey, 0);

    r = gnutls_certificate_set_key(access->certificates, NULL, 0, served, (int)n, key);

    /* It keeps them from before it checks that they are a pair, so the result does not say who owns them. */
    if (gnutls_certificate_get_crt_raw(access->certificates, 0, 0, &(gnutls_datum_t){ 0 }) < 0) {
        for (unsigned i = 0; i < n; i++)
            gnutls_pcert_deinit(&served[i]);
        gnutls_privkey_deinit(key);
    }
    return r;
}

/* The time in which ours and its issuers are all valid. Sorting leaves out whatever else the file has. */
static int find_chain_lifetime(const Pem *file, Lifetime *whole)
{
    CLEANUP(certificates_done) Certificates chain = { 0 };

    if (certificates_import(&chain, file, GNUTLS_X509_CRT_LIST_SORT) < 0)
        return -ENOMEM;
    *whole = (Lifetime){ 0, INT64_MAX };
    FOR_EACH(certificate, chain) {
        Lifetime own;

        if (certificate_lifetime(*certificate, &own) < 0)
            return -ENOMEM;
        *whole = (Lifetime){ MAX(whole->from, own.from), MIN(whole->until, own.until) };
    }
    return 0;
}

static int load_own(Access *access, Error *error)
{
    CLEANUP(certificates_done) Certificates chain = { 0 };
    const Policy *policy = &access->policy;

    int r = certificates_import(&chain, &policy->certificate, 0);
    if (chain.n > CHAIN_LIMIT)
        return error_set(error, -EINVAL, "tls: %s has %u certificates; a chain may have %d",
                         policy->certificate.name, chain.n, CHAIN_LIMIT);
    if (r >= 0)
        r = set_key_pair(access, &chain);
    if (r >= 0)
        r = gnutls_x509_crt_get_pk_algorithm(chain.items[0], NULL);
    if (r == GNUTLS_E_MEMORY_ERROR)
        return -ENOMEM;
    if (r < 0)
        return error_set(error, -EINVAL,
                         "tls: %s and %s are not a PEM certificate and its unencrypted key: %s",
                         policy->certificate.name, policy->key.name, gnutls_strerror(r));
    access->key_is_rsa = r == GNUTLS_PK_RSA || r == GNUTLS_PK_RSA_PSS;
    return find_chain_lifetime(&policy->certificate, &access->lifetimes.own);
}

/* The time in which any of them is valid. One that has expired says nothing about when that begins. */
static int find_authorities_lifetime(const Certificates *authorities, Lifetime *whole)
{
    int64_t now = time(NULL);

    *whole = (Lifetime){ INT64_MAX, 0 };
    FOR_EACH(authority, *authorities) {
        Lifetime own;

        if (certificate_lifetime(*authority, &own) < 0)
            return -ENOMEM;
        if (own.until >= now)
            whole->from = MIN(whole->from, own.from);
        whole->until = MAX(whole->until, own.until);
    }
    return 0;
}

static int load_authorities(Access *access, Error *error)
{
    Certificates *authorities = &access->authorities;

    /* GnuTLS needs them only to tell a client their names. */
    int r = certificates_import(authorities, &access->policy.client_ca, 0);
    if (r >= 0)
        r = gnutls_certificate_set_x509_trust(access->certificates, authorities->items, (int)authorities->n);
    if (r == GNUTLS_E_MEMORY_ERROR)
        return -ENOMEM;
    if (r < 0)
        return error_set(error, -EINVAL, "tls: %s has no PEM certificate, or a damaged one",
                         access->policy.client_ca.name);
    return find_authorities_lifetime(authorities, &access->lifetimes.authorities);
}

int access_load_credentials(Access *access, Error *error)
{
    if (gnutls_certificate_allocate_credentials(&access->certificates) < 0)
        return -ENOMEM;

    int r = load_own(access, error);
    if (r < 0 || !access->policy.client_ca.name)
        return r;
    return load_authorities(access, error);
}
