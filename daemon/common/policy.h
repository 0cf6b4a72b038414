/*
 * Who may read, and how: all that the keys `tls` and `auth` and a web configuration file say, with the
 * contents of the files that they name. The collector puts it together, and the web process gets it as words.
 */
#pragma once

#include "core/base/arena.h"
#include "core/base/words.h"

typedef struct Pem {
    const char *name; /* for messages; NULL if there is none */
    const char *bytes;
    size_t length;
} Pem;

typedef struct Pair {
    const char *name, *value;
} Pair;

typedef ARRAY(Pair) Pairs;

/* Each is the x of TLS 1.x. */
typedef struct TlsVersions {
    unsigned oldest, newest;
} TlsVersions;

#define DEFAULT_TLS_VERSIONS ((TlsVersions){ .oldest = 2, .newest = 3 })

/* It has no forward secrecy, so our own choice of suites leaves it out. */
#define RSA_EXCHANGE "RSA"

/* A zeroed one is plain HTTP for anyone. Suites and curves have GnuTLS's names. */
typedef struct Policy {
    Pem certificate, key, client_ca;
    bool asks_clients, requires_clients; /* for a certificate, which is verified if there is a client_ca */
    bool limits_client_names;            /* a client's certificate must have one of the next */
    Strings client_names;
    TlsVersions versions;
    Strings curves; /* empty for our own choice */
    Pairs suites;   /* likewise: key exchange and cipher, before TLS 1.3 */

    const char *token; /* or NULL */
    Pairs users;       /* with a password, or its bcrypt hash */
    Pairs headers;
    uint64_t request_interval, request_burst; /* the first is 0 for no limit */
} Policy;

bool suites_allow(const Pairs *suites, const char *exchange, const char *cipher);

void policy_write(const Policy *policy, Buffer *out);

/* Borrows from the reader's bytes. */
int policy_read(Policy *policy, Arena *arena, WordReader reader);

/* In Unix time. `until` is 0 where there is no certificate. */
typedef struct Lifetime {
    int64_t from, until;
} Lifetime;

/* What the web process finds out about a Policy's certificates. */
typedef struct Lifetimes {
    Lifetime own;         /* in which our whole chain is valid */
    Lifetime authorities; /* in which any of the clients' authorities is */
} Lifetimes;

static inline bool lifetime_includes(const Lifetime *lifetime, int64_t time)
{
    return lifetime->from <= time && time <= lifetime->until;
}

/* It may still be malformed. */
bool is_bcrypt_hash(const char *text);
