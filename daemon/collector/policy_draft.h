/* A Policy while the collector puts it together. */
#pragma once

#include "daemon/collector/secrets.h"

/* It starts out zeroed, but for the error, the part and the default versions. */
typedef struct PolicyDraft {
    Arena arena;
    Policy policy;
    ARRAY(Buffer) files; /* which are wiped in the end */
    Error *error;
    SecretsPart part;       /* whose files are read */
    bool keeps_last_users;  /* as in Secrets */
    const char *web_config; /* its text, once that has been read */
} PolicyDraft;

static inline bool draft_wants(const PolicyDraft *draft, SecretsPart part)
{
    return draft->part == ALL_SECRETS || draft->part == part;
}

/* policy_merge.c. Makes the draft's policy the old one, but for the part that has been read anew. */
int draft_merge(PolicyDraft *draft, const Policy *old, const char *own_user);

/* secrets.c. `key` is for messages. */
int draft_read_file(PolicyDraft *draft, const char *key, const char *path, Pem *content);
int draft_add_hashed_user(PolicyDraft *draft, const char *name, const char *hash);

/* web_config.c */
int draft_read_web_config(PolicyDraft *draft, const char *path);
