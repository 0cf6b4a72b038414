/* The web process can open no file, so certificates, keys and passwords are read for it. */
#pragma once

#include "daemon/collector/protections.h"

/* The credentials that can be renewed by themselves. */
typedef enum SecretsPart {
    SECRETS_TOKEN,
    SECRETS_PASSWORD, /* of `auth` */
    SECRETS_AUTHORITIES,
    SECRETS_CERTIFICATE, /* with its key */
    SECRETS_LISTS,       /* the web configuration's users and client_allowed_sans */
    ALL_SECRETS
} SecretsPart;

typedef struct Secrets {
    int file;      /* a sealed one, with a Policy; or -1 */
    uint64_t hash; /* of its content */
    bool uses_tls;
    bool keeps_last_users;   /* the file has none left, but authentication would be off without them */
    Lifetimes lifetimes;     /* zeroed until web_check_secrets() has found them out */
    Protections protections; /* without those of the settings. Of the parts, only the lists tell them */
} Secrets;

#define NO_SECRETS ((Secrets){ .file = -1 })

/* Reads all the files. Whatever is wrong with one is -EINVAL. Certificates are not looked into. */
int secrets_read(Secrets *secrets, const AccessSettings *settings, Error *error);

/* Reads only the files of one part, and takes the rest from the sealed file of earlier secrets. */
int secrets_read_part(Secrets *secrets, const AccessSettings *settings, SecretsPart part, int earlier,
                      Error *error);
void secrets_done(Secrets *secrets);

/* Whether our certificate, or every authority of the clients, has expired or is not valid yet. */
bool secrets_are_out_of_date(const Secrets *secrets);

/* A sentence on which of them, and when. */
Error secrets_describe_expiry(const Secrets *secrets);

/* -EINVAL if that holds for a certificate of theirs which would replace a valid one. */
int secrets_check_dates(const Secrets *secrets, const Lifetimes *in_force, Error *error);

static inline bool secrets_are_wanted(const AccessSettings *settings)
{
    return settings->certificate || settings->token_file || settings->password_file ||
           settings->web_config_file;
}
