/* Who may read, by the collector's Policy. tls*.c have the certificates, and access.c the secrets of HTTP. */
#pragma once

#include <gnutls/gnutls.h>

#include "core/base/error.h"
#include "daemon/web/certificates.h"

/* Only digests are compared, so that the time taken tells nothing, not even the length. */
typedef struct Digest {
    unsigned char bytes[32];
} Digest;

enum { REMEMBERED_FAILURES = 64, PASSWORD_LIMIT = 256, HASH_SIZE = 64 };

/* Counted by reference, because a connection keeps the certificate that it began with. */
typedef struct Access {
    unsigned references;
    Arena arena;
    const char *words; /* a mapping, from which the policy borrows */
    size_t size;
    Policy policy;

    gnutls_certificate_credentials_t certificates; /* NULL without TLS */
    Certificates authorities;
    Lifetimes lifetimes;
    bool key_is_rsa;
    const char *priorities, *rsa_priorities; /* the second for a client that needs a TLS_RSA suite */

    /* Each user's last good credentials. Strangers cannot push these out, so a scraper pays for bcrypt only
     * once. */
    Digest *admitted;
    Digest refused[REMEMBERED_FAILURES];
    size_t n_refused;
} Access;

/* From a sealed file of the collector's. Whatever is wrong with a secret is -EINVAL. */
int access_new(Access **out, int secrets, Error *error);
Access *access_ref(Access *access);
void access_unref(Access *access);
DEFINE_CLEANUP(Access *, access_unref)

/* Takes over the good credentials of users whose hashes are the same. */
void access_inherit(Access *access, const Access *earlier);

typedef enum Admission { REFUSED, ADMITTED, NEEDS_HASHING } Admission;

/* A password that only bcrypt can judge. */
typedef struct Attempt {
    char password[PASSWORD_LIMIT], hash[HASH_SIZE];
    size_t user; /* NO_INDEX for a stranger, who takes as long as any */
    Digest digest;
} Attempt;

/* Judges an Authorization header, which may be NULL. After NEEDS_HASHING, have the attempt tried, and ask
 * again. */
Admission access_judge(const Access *access, const char *authorization, Attempt *attempt);
void access_learn(Access *access, const Attempt *attempt, bool matches);

/* What to answer in WWW-Authenticate. */
const char *access_challenge(const Access *access);

static inline bool access_uses_tls(const Access *access)
{
    return access->certificates;
}

/* tls_credentials.c */
int access_load_credentials(Access *access, Error *error);

/* tls_clients.c. -EACCES if the certificate that the client has sent, or its lack, keeps it out. */
int access_judge_client(const Access *access, gnutls_session_t session, Error *why);

/* tls.c */
int access_prepare_tls(Access *access, Error *error);

/* Connects to itself, as a client that takes anything. -EINVAL if not even that one gets through. */
int access_try_handshake(Access *access, Error *error);

/* The server's end of a TLS connection. It must stay where it is. */
typedef struct Handshake {
    Access *access;
    gnutls_session_t session;
    Error fault;
} Handshake;

/* Borrows the socket. Call handshake_done() even if this fails. */
int handshake_start(Handshake *handshake, Access *access, int fd);
void handshake_done(Handshake *handshake);

/*
 * 0 once the client is let in, and -EAGAIN until then. -ECONNRESET if it has left or speaks no TLS, and
 * -EPROTO for any other failure. `fault` then says why.
 */
int handshake_continue(Handshake *handshake);
