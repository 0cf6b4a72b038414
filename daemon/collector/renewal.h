/* Reads the secrets for a reload or a look at the files, and decides which of them may come into force. */
#pragma once

#include "daemon/collector/secrets.h"

/* What has been tried, so that files which have not changed are not judged again. */
typedef struct KnownSecrets {
    uint64_t hash;    /* 0 if they could not be read */
    int64_t valid_at; /* in Unix time: when a certificate of theirs becomes valid; or 0 */
} KnownSecrets;

/* It is a part of the worker's job. */
typedef struct Renewal {
    /* What is in force. All of it is borrowed. */
    int web_program;
    const Guard *guard; /* NULL if somebody has asked for the change */
    int file;
    uint64_t hash;
    Lifetimes lifetimes;

    KnownSecrets known; /* is brought up to date */
    bool is_unchanged;  /* since they were known, so that the last verdict stands */
    Secrets secrets;    /* that are to come into force, if there are any */
} Renewal;

/* For a reload: all of them, or none. */
int renewal_read(Renewal *renewal, const Settings *settings, Error *error);

/*
 * For a look, under the settings in force. If anything is at fault or held back, that is the result, and the
 * credentials are renewed one by one all the same: a token that has leaked must not go on working because a
 * certificate is bad. The error names those that could not be.
 */
int renewal_look(Renewal *renewal, const Settings *settings, Error *error);
