/* A Policy while the collector puts it together. */
#pragma once

#include "daemon/collector/secrets.h"

/* It starts out zeroed, but for the error and the parts. */
typedef struct PolicyDraft {
    Arena arena;
    Policy policy;
    ARRAY(Buffer) files; /* which are wiped in the end */
    Error *error;
    unsigned parts;         /* whose files are read, such as SECRETS_TLS */
    const char *web_config; /* its text, once that has been read */
} PolicyDraft;

/* secrets.c. `key` is for messages. */
int draft_read_file(PolicyDraft *draft, const char *key, const char *path, Pem *content);
int draft_add_hashed_user(PolicyDraft *draft, const char *name, const char *hash);

/* web_config.c */
int draft_read_web_config(PolicyDraft *draft, const char *path);
