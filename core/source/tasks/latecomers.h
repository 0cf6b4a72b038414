/*
 * Threads that started while a process's counters were being opened. Each has inherited them if the thread
 * that started it had them by then, and the kernel does not say which have. While one of them may be running
 * uncounted, the process's CPU clock tells how much time the counters have missed.
 */
#pragma once

#include "core/source/tasks/process.h"

/* Zeroed, there are none. */
typedef struct Latecomers {
    ThreadList threads;
    ThreadList known;   /* those that have counters of their own */
    bool are_heirs;     /* the latecomers have exited, and these are what they may have started */
    uint64_t explained; /* the clock's reading at the start, and all time that was counted or missed since */
    unsigned n_samples;
} Latecomers;

/* Takes the first list, and notes those that only the second has. */
int latecomers_find(Latecomers *late, ThreadList *before, const ThreadList *after);
void latecomers_done(Latecomers *late);

static inline bool latecomers_exist(const Latecomers *late)
{
    return late->threads.ids.n > 0;
}

/* Due when the counters have their baseline. */
void latecomers_start_clock(Latecomers *late, const Process *process);

/* Due at each sample, with the counters' time since the last. Returns the time that they have missed. */
uint64_t latecomers_find_missed_time(Latecomers *late, const Process *process, uint64_t counted);

/* Due after that. Forgets them once all have exited, and says whether to try with new counters now. */
bool latecomers_call_for_retry(Latecomers *late, const Process *process);
