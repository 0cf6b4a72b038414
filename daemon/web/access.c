#include "daemon/web/access.h"

#include <gnutls/crypto.h>
#include <stdio.h>
#include <sys/mman.h>

#include "core/base/text.h"

int access_new(Access **out, int secrets, Error *error)
{
    CLEANUP(access_unrefp) Access *access = calloc(1, sizeof(*access));

    if (!access)
        return -ENOMEM;
    access->references = 1;
    access->size = (size_t)lseek(secrets, 0, SEEK_END);
    const char *words = mmap(NULL, access->size, PROT_READ, MAP_PRIVATE, secrets, 0);
    if (words == MAP_FAILED)
        return negative_errno();
    access->words = words;

    int r = policy_read(&access->policy, &access->arena, (WordReader){ words, words + access->size, false })
                ?: access_prepare_tls(access, error);
    if (r < 0)
        return r;
    access->admitted = arena_new(&access->arena, Digest, access->policy.users.n + 1);
    if (!access->admitted)
        return -ENOMEM;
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
    certificates_done(&access->authorities);
    if (access->words)
        munmap((void *)access->words, access->size);
    arena_done(&access->arena);
    free(access);
}

static size_t find_user(const Access *access, const char *name)
{
    size_t found = NO_INDEX;

    for (size_t i = 0; i < access->policy.users.n; i++)
        found = text_equal(access->policy.users.items[i].name, name) ? i : found;
    return found;
}

void access_inherit(Access *access, const Access *earlier)
{
    for (size_t i = 0; i < access->policy.users.n; i++) {
        const Pair *user = &access->policy.users.items[i];
        size_t same = find_user(earlier, user->name);

        if (same != NO_INDEX && text_equal(earlier->policy.users.items[same].value, user->value))
            access->admitted[i] = earlier->admitted[same];
    }
}

static bool make_digest(Digest *digest, const char *text)
{
    return gnutls_hash_fast(GNUTLS_DIG_SHA256, text, strlen(text), digest->bytes) == 0;
}

static bool digest_equal(const Digest *a, const Digest *b)
{
    return gnutls_memcmp(a, b, sizeof(*a)) == 0;
}

static bool matches(const char *secret, const char *offered)
{
    Digest digests[2];

    return secret && make_digest(&digests[0], secret) && make_digest(&digests[1], offered) &&
           digest_equal(&digests[0], &digests[1]);
}

static const char *after_scheme(const char *authorization, const char *scheme)
{
    size_t length = strlen(scheme);
    bool has =
        authorization && strncasecmp(authorization, scheme, length) == 0 && authorization[length] == ' ';

    return has ? authorization + length + strspn(authorization + length, " ") : NULL;
}

/* `credentials` is "user:password", and is cut in two. */
static Admission judge_password(const Access *access, char *credentials, Attempt *attempt)
{
    const Pairs *users = &access->policy.users;
    char *colon = strchr(credentials, ':');

    if (!colon || users->n == 0 || !make_digest(&attempt->digest, credentials))
        return REFUSED;
    *colon = '\0';
    attempt->user = find_user(access, credentials);

    const char *secret = users->items[attempt->user == NO_INDEX ? 0 : attempt->user].value;
    if (!is_bcrypt_hash(secret))
        return matches(secret, colon + 1) && attempt->user != NO_INDEX ? ADMITTED : REFUSED;
    if (attempt->user != NO_INDEX && digest_equal(&access->admitted[attempt->user], &attempt->digest))
        return ADMITTED;
    for (size_t i = 0; i < REMEMBERED_FAILURES; i++)
        if (digest_equal(&access->refused[i], &attempt->digest))
            return REFUSED;

    snprintf(attempt->password, sizeof(attempt->password), "%s", colon + 1); /* bcrypt reads 72 bytes */
    snprintf(attempt->hash, sizeof(attempt->hash), "%s", secret);
    return NEEDS_HASHING;
}

Admission access_judge(const Access *access, const char *authorization, Attempt *attempt)
{
    const char *token = after_scheme(authorization, "Bearer"), *basic = after_scheme(authorization, "Basic");
    gnutls_datum_t decoded;

    if (!access->policy.token && access->policy.users.n == 0)
        return ADMITTED;
    if (token)
        return matches(access->policy.token, token) ? ADMITTED : REFUSED;
    if (!basic || gnutls_base64_decode2(&(gnutls_datum_t){ (unsigned char *)basic, (unsigned)strlen(basic) },
                                        &decoded) < 0)
        return REFUSED;

    CLEANUP(freep)
    char *credentials = decoded.size > 0 ? strndup((const char *)decoded.data, decoded.size) : NULL;
    gnutls_free(decoded.data);
    return credentials && strlen(credentials) == decoded.size ? judge_password(access, credentials, attempt)
                                                              : REFUSED;
}

void access_learn(Access *access, const Attempt *attempt, bool matches)
{
    if (matches && attempt->user != NO_INDEX)
        access->admitted[attempt->user] = attempt->digest;
    else
        access->refused[access->n_refused++ % REMEMBERED_FAILURES] = attempt->digest;
}

const char *access_challenge(const Access *access)
{
    if (access->policy.users.n == 0)
        return "Bearer realm=\"perfstatd\"";
    return access->policy.token ? "Basic realm=\"perfstatd\", Bearer realm=\"perfstatd\""
                                : "Basic realm=\"perfstatd\"";
}
