/* Starts and ends the program perfstatd-web. Its standard input is the channel, and its output goes to a
 * pipe. */
#pragma once

#include <sys/types.h>

#include "core/base/error.h"
#include "daemon/common/policy.h"

typedef struct WebChild {
    pid_t pid; /* 0 if there is none */
    int channel, output;
} WebChild;

#define NO_WEB_CHILD ((WebChild){ .channel = -1, .output = -1 })

/* Returns a descriptor of the program. It is kept, so that an upgrade cannot put one of another release in
 * its place. */
int web_program_open(Error *error);

/* `mode` is its one argument. */
int web_child_start(WebChild *child, int program, const char *mode);

/* Kills it if it still runs, and returns its wait status. Its output can be read until web_child_done(). */
int web_child_end(WebChild *child);
void web_child_done(WebChild *child);

/* Has a process of its own try the certificates and the key. Whatever is wrong with them is -EINVAL. */
int web_child_check(int program, int secrets, Lifetimes *lifetimes, Error *error);
