/* The web process can open no file, so certificates, keys and passwords are read for it. */
#pragma once

#include "config/access_settings.h"
#include "core/base/error.h"
#include "daemon/common/policy.h"

enum { USES_TLS = 1, VERIFIES_CLIENTS = 2, ASKS_FOR_A_SECRET = 4 };

typedef struct Secrets {
    int file;      /* a sealed one, with a Policy; or -1 */
    uint64_t hash; /* of its content */
    unsigned protections;
    Lifetimes lifetimes; /* zeroed until web_check_secrets() has found them out */
} Secrets;

#define NO_SECRETS ((Secrets){ .file = -1 })

/* Reads all the files. Whatever is wrong with one is -EINVAL. Certificates are not looked into. */
int secrets_read(Secrets *secrets, const AccessSettings *settings, Error *error);
void secrets_done(Secrets *secrets);

bool secrets_have_expired(const Secrets *secrets);

/* A sentence on when that happened. */
Error secrets_describe_expiry(const Secrets *secrets);

static inline bool secrets_are_wanted(const AccessSettings *settings)
{
    return settings->certificate || settings->token_file || settings->password_file ||
           settings->web_config_file;
}
