/*
 * Observes the subject of perfstatctl why, with two sessions. One fills the columns from start to end, and
 * needs no counters. The other counts one level of the top-down tree, and is replaced for each level. So
 * counters that are refused cost only the path.
 */
#pragma once

#include "core/diagnose/topdown.h"
#include "daemon/ctl/child.h"
#include "daemon/ctl/counting.h"

/* It begins as NO_OBSERVER, and must not move. */
typedef struct Observer {
    Arena arena;

    /* These are set before observer_start(). */
    Counting counting; /* prepared for the subject. Its session is that of the present level, if any */
    Process process;   /* the subject, if it is one */
    Child child;       /* the same, if it is a command; held before its exec */
    bool has_command;
    uint64_t duration; /* after which it is over; 0 for as long as the path takes */

    Session *columns;
    int signal_fd;
    uint64_t started_at; /* 0 until the first wait, which lets the command go */
    uint64_t next_sample_at;
    bool has_bpf;
    bool is_over; /* the subject has ended, or the user has had enough */
} Observer;

#define NO_OBSERVER ((Observer){ .process = NO_PROCESS, .child = NO_CHILD, .signal_fd = -1 })

void observer_done(Observer *observer);

/* Starts the session for the columns. */
int observer_start(Observer *observer, const Settings *settings, Error *error);

/* Keeps both sessions going for that long, or until it is over. */
int observer_wait(Observer *observer, uint64_t duration);

/* Observes until that long after the start at least, and makes a frame with the columns of all the time. */
int observer_finish(Observer *observer, uint64_t least_duration, Frame **out);

/* descent.c. Measures level by level. What cannot be measured is no failure; the result says why. */
int observer_descend(Observer *observer, const Settings *settings, const Schema *tree, Topdown *out);
