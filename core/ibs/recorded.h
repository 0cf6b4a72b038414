/* The IBS samples among those of a recording. */
#pragma once

#include "core/ibs/classify.h"
#include "core/record/recording.h"

typedef enum RecordedKind {
    RECORDED_OTHER,       /* not IBS */
    RECORDED_WITHOUT_RAW, /* IBS, but perf was not asked for the registers */
    RECORDED_INVALID,     /* En or Val is clear, so no field is present */
    RECORDED_IBS,
    N_RECORDED_KINDS
} RecordedKind;

/* Only a sample that is RECORDED_INVALID or RECORDED_IBS has more than its kind. */
typedef struct RecordedIbs {
    RecordedKind kind;
    bool has_cpu, has_time;
    uint32_t cpu;
    uint64_t time;
    IbsSample ibs;
    bool is_load;
    Load load;
} RecordedIbs;

/*
 * Like recording_next(). A file that is cut short has lost the PMUs' numbers and the CPU's identity, which
 * perf writes last. IBS is then recognised by the shape of its samples, and a sample has only what would be
 * the same on every CPU that has its capability bits.
 */
int recorded_ibs_next(Recording *recording, RecordedIbs *sample, Error *error);
