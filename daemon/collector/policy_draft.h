/* A Policy while the collector puts it together. */
#pragma once

#include "core/base/error.h"
#include "daemon/common/policy.h"

/* It starts out zeroed, but for the error. */
typedef struct PolicyDraft {
    Arena arena;
    Policy policy;
    ARRAY(Buffer) files; /* which are wiped in the end */
    Error *error;
} PolicyDraft;

/* secrets.c. `key` is for messages. */
int draft_read_file(PolicyDraft *draft, const char *key, const char *path, Pem *content);
int draft_add_hashed_user(PolicyDraft *draft, const char *name, const char *hash);

/* web_config.c */
int draft_read_web_config(PolicyDraft *draft, const char *path);
