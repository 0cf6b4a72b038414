/* Who may read: TLS with its certificates, and the secrets of HTTP authentication. */
#pragma once

#include <gnutls/gnutls.h>

#include "core/base/error.h"

/* Counted by reference, because a connection keeps the certificate that it began with. */
typedef struct Access Access;

/* From the collector's secrets, as channel.h describes them. Whatever is wrong with one is -EINVAL. */
int access_new(Access **out, int secrets, Error *error);
Access *access_ref(Access *access);
void access_unref(Access *access);
DEFINE_CLEANUP(Access *, access_unref)

bool access_uses_tls(const Access *access);
bool access_verifies_clients(const Access *access);

/* A server's session on the socket, whose handshake fails for any client that is not to be trusted. */
int access_start_session(const Access *access, int fd, gnutls_session_t *session);

/* Judges an Authorization header, which may be NULL. */
bool access_admits(const Access *access, const char *authorization);

/* What to answer in WWW-Authenticate. */
const char *access_challenge(const Access *access);
