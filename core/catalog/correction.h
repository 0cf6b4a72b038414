/*
 * Replacements for the formulas of perf's catalog that are physically wrong. One is for a metric's name and
 * its very formula, so that it lapses when a later catalog changes either.
 */
#pragma once

#include "core/catalog/definition.h"

typedef struct Correction {
    const char *name, *original;
    const char *formula, *reason;
    const char *scale_unit; /* NULL to keep the metric's */
} Correction;

typedef ARRAY(Correction) Corrections;

/* NULL if the definition needs none. */
const Correction *correction_find(const Corrections *corrections, const Definition *definition);

void correction_apply(const Correction *correction, Definition *definition);
