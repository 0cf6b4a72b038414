/* Lists of X.509 certificates, and what both ours and a client's are asked. */
#pragma once

#include <gnutls/x509.h>

#include "daemon/common/policy.h"

/* A zeroed one is empty. */
typedef struct Certificates {
    gnutls_x509_crt_t *items;
    unsigned n;
} Certificates;

/* Returns GnuTLS's error code. */
int certificates_import(Certificates *certificates, const Pem *pem, unsigned flags);
void certificates_done(Certificates *certificates);

/* -ENOMEM if GnuTLS cannot tell. */
int certificate_lifetime(gnutls_x509_crt_t certificate, Lifetime *lifetime);

static inline gnutls_datum_t datum_of(const Pem *pem)
{
    return (gnutls_datum_t){ (unsigned char *)pem->bytes, (unsigned)pem->length };
}
