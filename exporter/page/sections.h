/* The parts of the status page, in their order. */
#pragma once

#include "core/diagnose/explain.h"
#include "core/frame/frame.h"
#include "exporter/page/markup.h"

typedef struct StatusPage {
    Buffer *out;
    const Frame *frame;
    const Table *host;    /* the system's row, and then one for each CPU */
    const double *shares; /* the system's values in base units */
    Diagnosis diagnosis;  /* of the system */
    Arena *arena;         /* for as long as the page is being written */
    double clock_offset;  /* from the monotonic clock to Unix time, in seconds */
} StatusPage;

/* problems.c */
void page_write_problems(const StatusPage *page);
void page_write_notes(const StatusPage *page);

/* values.c */
void page_write_topdown(const StatusPage *page);
void page_write_values(const StatusPage *page);

/* A section that is a list has its head written before its first row, so that an empty one is left out. */
void page_begin_list(const StatusPage *page, bool *has_begun, const char *id, const char *heading);
void page_end_list(const StatusPage *page, bool has_begun);

/* workloads.c */
void page_write_cgroups(const StatusPage *page);

/* columns.c */
void page_write_columns(const StatusPage *page);
