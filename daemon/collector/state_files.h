/*
 * Where the saved state lives: in two files, which are written in turn. A save never writes to the one that
 * has the latest state, so neither a crash nor a full disk in the middle of it costs that state. Nothing that
 * a half-written one has was ever served.
 *
 * They are memory files that systemd keeps for us. Without it, as in a container, they are ordinary files in
 * $RUNTIME_DIRECTORY.
 *
 * Reading fails only for want of memory or descriptors. The state is still good then, so the start has to
 * fail and leave it to the next one. A state that is damaged is logged and passed over.
 */
#pragma once

#include <limits.h>

#include "core/base/buffer.h"
#include "core/base/error.h"

enum { N_STATE_FILES = 2 };

/* Their name in systemd's store. */
#define STATE_FD_NAME "state"

typedef enum Keeper { KEPT_BY_NOBODY, KEPT_BY_SYSTEMD, KEPT_IN_FOLDER } Keeper;

typedef struct StateFile {
    int fd;
    bool is_handed_over; /* systemd has it too */
    char path[PATH_MAX]; /* in the folder */
} StateFile;

typedef struct StateFiles {
    Keeper keeper;
    StateFile items[N_STATE_FILES];
    size_t next;        /* to be written; the other one has the latest state */
    size_t n_inherited; /* from systemd */
    Buffer state;       /* the latest that was read, or the one to be written */
    uint64_t sequence;  /* of the latest state; 0 if there is none */

    char rescue_path[PATH_MAX]; /* of a third file, which a failed start leaves behind; or empty */
    bool rescue_may_exist;
} StateFiles;

/* Chooses the keeper, and reads the folder if it is that. state_files_done() is due even after a failure. */
int state_files_open(StateFiles *files);
void state_files_done(StateFiles *files);

/* Reads a file that systemd has passed, and takes its descriptor. */
int state_files_inherit(StateFiles *files, int fd);

/* For a start that has failed, and for the next one if that finds no other state. */
void state_files_write_rescue(const StateFiles *files);
int state_files_read_rescue(StateFiles *files);

/* A save is a preparation, then filling `state` with the next sequence number, and then the write. */
int state_files_prepare(StateFiles *files, Error *error);
int state_files_write(StateFiles *files, Error *error);
