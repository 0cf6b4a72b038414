/* Who may read: TLS with its certificates, and the secrets of HTTP authentication. */
#pragma once

#include <gnutls/gnutls.h>

#include "core/base/error.h"
#include "core/base/guard_settings.h"

/* Counted by reference, because a connection keeps the certificate that it began with. */
typedef struct Guard Guard;

/* Reads all the files. Whatever is wrong with one is -EINVAL. */
int guard_new(Guard **out, const GuardSettings *settings, Error *error);
Guard *guard_ref(Guard *guard);
void guard_unref(Guard *guard);
DEFINE_CLEANUP(Guard *, guard_unref)

bool guard_uses_tls(const Guard *guard);
bool guard_verifies_clients(const Guard *guard);

/* A server's session on the socket, whose handshake fails for any client that is not to be trusted. */
int guard_start_session(const Guard *guard, int fd, gnutls_session_t *session);

/* Judges an Authorization header, which may be NULL. */
bool guard_admits(const Guard *guard, const char *authorization);

/* What to answer in WWW-Authenticate. */
const char *guard_challenge(const Guard *guard);
