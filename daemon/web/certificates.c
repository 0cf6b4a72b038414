#include "daemon/web/certificates.h"

int certificates_import(Certificates *certificates, const Pem *pem, unsigned flags)
{
    gnutls_datum_t text = datum_of(pem);
    Certificates imported = { 0 };

    int r = gnutls_x509_crt_list_import2(&imported.items, &imported.n, &text, GNUTLS_X509_FMT_PEM, flags);
    if (r < 0)
        return r;
    *certificates = imported;
    return imported.n > 0 ? 0 : GNUTLS_E_NO_CERTIFICATE_FOUND;
}

void certificates_done(Certificates *certificates)
{
    for (unsigned i = 0; i < certificates->n; i++)
        gnutls_x509_crt_deinit(certificates->items[i]);
    gnutls_free(certificates->items);
    *certificates = (Certificates){ 0 };
}

int certificate_lifetime(gnutls_x509_crt_t certificate, Lifetime *lifetime)
{
    time_t from = gnutls_x509_crt_get_activation_time(certificate);
    time_t until = gnutls_x509_crt_get_expiration_time(certificate);

    if (from == -1 || until == -1)
        return -ENOMEM;
    *lifetime = (Lifetime){ from, MAX(until, 1) };
    return 0;
}
