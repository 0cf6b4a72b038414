/*
 * Tells whether a signal went to our whole process group, or to us alone. The kernel does not say. So a small
 * process waits in the group, and is asked whether it has had the signal too.
 */
#pragma once

#include "core/base/macro.h"

typedef struct GroupWitness {
    pid_t pid;
    int line;
} GroupWitness;

#define NO_WITNESS ((GroupWitness){ .line = -1 })

/* The signals in question have to be blocked already. */
int group_witness_start(GroupWitness *witness);
bool group_witness_has_had(const GroupWitness *witness, int signal);
void group_witness_stop(GroupWitness *witness);
