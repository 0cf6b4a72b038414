/* Lays out the answer of perfstatctl why. */
#pragma once

#include "core/diagnose/explain.h"

typedef struct Answer {
    const Frame *frame;
    Diagnosis diagnosis;
    Explanation explanation;
    const char *cgroup; /* the subject, or the one that it is in; NULL for the host */
} Answer;

int answer_print(const Answer *answer);
int answer_print_json(const Answer *answer);
