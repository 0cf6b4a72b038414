#include "daemon/web/access.h"

#include <gnutls/crypto.h>
#include <gnutls/x509.h>

#include "core/base/file.h"

#define PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA:%SERVER_PRECEDENCE"

enum { FILE_LIMIT = 4 << 20 };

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

/* Wipes what may have been a key or a password. */
static void wipe(Buffer *buffer)
{
    if (buffer->data)
        explicit_bzero(buffer->data, buffer->room);
    buffer_done(buffer);
}

static gnutls_datum_t datum_of(const Buffer *buffer)
{
    return (gnutls_datum_t){ (unsigned char *)buffer->data, (unsigned)buffer->length };
}

static int read_file(const char *key, const char *path, Buffer *content, Error *error)
{
    int r = file_read(path, FILE_LIMIT, content);
    return r < 0 && r != -ENOMEM
               ? error_set(error, -EINVAL, "%s: cannot read %s: %s", key, path, strerror(-r))
               : r;
}

static int digest(Secret *secret, const void *bytes, size_t length)
{
    secret->set = gnutls_hash_fast(GNUTLS_DIG_SHA256, bytes, length, secret->digest) == 0;
    return secret->set ? 0 : -EIO;
}

/* With a user, the secret is "user:password", as basic authentication sends it. */
static int read_secret(Secret *secret, const char *path, const char *user, Error *error)
{
    CLEANUP(wipe) Buffer content = { 0 }, whole = { 0 };

    int r = read_file("auth", path, &content, error);
    if (r < 0)
        return r;
    while (content.length > 0 && strchr("\r\n", content.data[content.length - 1]))
        content.data[--content.length] = '\0';
    if (content.length == 0 || strcspn(content.data, "\r\n") < content.length)
        return error_set(error, -EINVAL, "auth: %s is %s; expected the secret on one line", path,
                         content.length ? "not plain text" : "empty");

    buffer_printf(&whole, "%s%s%s", user ?: "", user ? ":" : "", content.data);
    return whole.failed ? -ENOMEM : digest(secret, whole.data, whole.length);
}

static int read_certificates(Access *access, const AccessSettings *settings, Error *error)
{
    CLEANUP(wipe) Buffer certificate = { 0 }, key = { 0 }, authorities = { 0 };

    int r = read_file("tls", settings->certificate, &certificate, error)
                ?: read_file("tls", settings->key, &key, error);
    if (r == 0 && settings->client_ca)
        r = read_file("tls", settings->client_ca, &authorities, error);
    if (r < 0)
        return r;
    if (gnutls_certificate_allocate_credentials(&access->certificates) < 0)
        return -ENOMEM;

    gnutls_datum_t parts[] = { datum_of(&certificate), datum_of(&key), datum_of(&authorities) };
    r = gnutls_certificate_set_x509_key_mem(access->certificates, &parts[0], &parts[1], GNUTLS_X509_FMT_PEM);
    if (r == GNUTLS_E_MEMORY_ERROR)
        return -ENOMEM;
    if (r < 0)
        return error_set(error, -EINVAL,
                         "tls: %s and %s are not a PEM certificate and its unencrypted key: %s",
                         settings->certificate, settings->key, gnutls_strerror(r));

    access->verifies_clients = settings->client_ca;
    if (!settings->client_ca)
        return 0;
    r = gnutls_certificate_set_x509_trust_mem(access->certificates, &parts[2], GNUTLS_X509_FMT_PEM);
    if (r == GNUTLS_E_MEMORY_ERROR)
        return -ENOMEM;
    return r > 0 ? 0 : error_set(error, -EINVAL, "tls: %s has no PEM certificate", settings->client_ca);
}

int access_new(Access **out, const AccessSettings *settings, Error *error)
{
    CLEANUP(access_unrefp) Access *access = calloc(1, sizeof(*access));
    if (!access)
        return -ENOMEM;
    access->references = 1;

    int r = settings->certificate ? read_certificates(access, settings, error) : 0;
    if (r == 0 && settings->token_file)
        r = read_secret(&access->token, settings->token_file, NULL, error);
    if (r == 0 && settings->password_file)
        r = read_secret(&access->password, settings->password_file, settings->user, error);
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
