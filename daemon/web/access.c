#include "daemon/web/access.h"

#include <gnutls/crypto.h>
#include <gnutls/x509.h>
#include <sys/mman.h>

#include "core/base/words.h"
#include "daemon/common/channel.h"

#define PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA:%SERVER_PRECEDENCE"

/* Only a digest is kept and compared, so that the time taken tells nothing, not even the length. */
typedef struct Secret {
    bool set;
    unsigned char digest[32];
} Secret;

struct Access {
    unsigned references;
    gnutls_certificate_credentials_t certificates;
    bool verifies_clients;
    Secret token, password;
};

/* One of the files that the collector has read. */
typedef struct SecretFile {
    const char *path; /* NULL if there is none */
    gnutls_datum_t content;
} SecretFile;

static int digest(Secret *secret, const void *bytes, size_t length)
{
    secret->set = gnutls_hash_fast(GNUTLS_DIG_SHA256, bytes, length, secret->digest) == 0;
    return secret->set ? 0 : -EIO;
}

static int take_secret(Secret *secret, const SecretFile *file)
{
    return file->path ? digest(secret, file->content.data, file->content.size) : 0;
}

static int take_certificates(Access *access, const SecretFile *files, Error *error)
{
    const SecretFile *certificate = &files[SECRET_CERTIFICATE], *key = &files[SECRET_KEY];
    const SecretFile *authorities = &files[SECRET_CLIENT_CA];

    if (!certificate->path)
        return 0;
    if (gnutls_certificate_allocate_credentials(&access->certificates) < 0)
        return -ENOMEM;

    int r = gnutls_certificate_set_x509_key_mem(access->certificates, &certificate->content, &key->content,
                                                GNUTLS_X509_FMT_PEM);
    if (r == GNUTLS_E_MEMORY_ERROR)
        return -ENOMEM;
    if (r < 0)
        return error_set(error, -EINVAL,
                         "tls: %s and %s are not a PEM certificate and its unencrypted key: %s",
                         certificate->path, key->path, gnutls_strerror(r));

    access->verifies_clients = authorities->path != NULL;
    if (!access->verifies_clients)
        return 0;
    r = gnutls_certificate_set_x509_trust_mem(access->certificates, &authorities->content,
                                              GNUTLS_X509_FMT_PEM);
    if (r == GNUTLS_E_MEMORY_ERROR)
        return -ENOMEM;
    return r > 0 ? 0 : error_set(error, -EINVAL, "tls: %s has no PEM certificate", authorities->path);
}

static int take_files(Access *access, WordReader reader, Error *error)
{
    SecretFile files[N_SECRETS];

    for (SecretKind kind = 0; kind < N_SECRETS; kind++) {
        const char *path = words_take_text(&reader);
        size_t length;
        const char *content = words_take_bytes(&reader, &length);

        files[kind] = (SecretFile){ *path ? path : NULL, { (unsigned char *)content, (unsigned)length } };
    }

    int r = reader.damaged ? -EBADMSG : take_certificates(access, files, error);
    if (r >= 0)
        r = take_secret(&access->token, &files[SECRET_TOKEN]);
    if (r >= 0)
        r = take_secret(&access->password, &files[SECRET_PASSWORD]);
    return r;
}

int access_new(Access **out, int secrets, Error *error)
{
    CLEANUP(access_unrefp) Access *access = calloc(1, sizeof(*access));

    if (!access)
        return -ENOMEM;
    access->references = 1;

    size_t size = (size_t)lseek(secrets, 0, SEEK_END);
    const char *content = mmap(NULL, size, PROT_READ, MAP_PRIVATE, secrets, 0);
    if (content == MAP_FAILED)
        return negative_errno();

    int r = take_files(access, (WordReader){ content, content + size, false }, error);
    munmap((void *)content, size);
    if (r < 0)
        return r;
    *out = STEAL(access);
    return 0;
}

Access *access_ref(Access *access)
{
    access->references++;
    return access;
}

void access_unref(Access *access)
{
    if (!access || --access->references > 0)
        return;
    if (access->certificates)
        gnutls_certificate_free_credentials(access->certificates);
    free(access);
}

bool access_uses_tls(const Access *access)
{
    return access->certificates;
}

bool access_verifies_clients(const Access *access)
{
    return access->verifies_clients;
}

int access_start_session(const Access *access, int fd, gnutls_session_t *session)
{
    static gnutls_typed_vdata_st purpose = { GNUTLS_DT_KEY_PURPOSE_OID,
                                             (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT, 0 };

    if (gnutls_init(session, GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL) < 0) {
        *session = NULL;
        return -ENOMEM;
    }
    if (gnutls_priority_set_direct(*session, PRIORITIES, NULL) < 0 ||
        gnutls_credentials_set(*session, GNUTLS_CRD_CERTIFICATE, access->certificates) < 0)
        return -EIO;
    if (access->verifies_clients) {
        gnutls_certificate_server_set_request(*session, GNUTLS_CERT_REQUIRE);
        gnutls_session_set_verify_cert2(*session, &purpose, 1, 0);
    }
    gnutls_transport_set_int(*session, fd);
    return 0;
}

static bool matches(const Secret *secret, const void *bytes, size_t length)
{
    Secret offered;
    return secret->set && digest(&offered, bytes, length) == 0 &&
           gnutls_memcmp(offered.digest, secret->digest, sizeof(offered.digest)) == 0;
}

static const char *after_scheme(const char *authorization, const char *scheme)
{
    size_t length = strlen(scheme);
    bool has =
        authorization && strncasecmp(authorization, scheme, length) == 0 && authorization[length] == ' ';

    return has ? authorization + length + strspn(authorization + length, " ") : NULL;
}

bool access_admits(const Access *access, const char *authorization)
{
    const char *token = after_scheme(authorization, "Bearer"), *basic = after_scheme(authorization, "Basic");
    gnutls_datum_t decoded;

    if (!access->token.set && !access->password.set)
        return true;
    if (token)
        return matches(&access->token, token, strlen(token));
    if (!basic || gnutls_base64_decode2(&(gnutls_datum_t){ (unsigned char *)basic, (unsigned)strlen(basic) },
                                        &decoded) < 0)
        return false;

    bool admitted = matches(&access->password, decoded.data, decoded.size);
    gnutls_free(decoded.data);
    return admitted;
}

const char *access_challenge(const Access *access)
{
    if (!access->password.set)
        return "Bearer realm=\"perfstatd\"";
    return access->token.set ? "Basic realm=\"perfstatd\", Bearer realm=\"perfstatd\""
                             : "Basic realm=\"perfstatd\"";
}
