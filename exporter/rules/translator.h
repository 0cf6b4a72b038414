/* What the files that write rules share. */
#pragma once

#include "exporter/rules/rules.h"

/* The steps that say whose counts go into a sum. Only cgroups have the last two. */
#define MEMBERS_ALL "complete"
#define MEMBERS_SERVICES "services"
#define MEMBERS_PODS "pods"

typedef struct Translator {
    Buffer *out;
    Buffer expression;
    const Plan *plan;
    const Recipe *recipe;
    const RuleOptions *options;
    const char *prefix;      /* of the names of records, and of the series that describe formulas */
    const char *cache_level; /* a label of its results, or NULL */
    FleetFormula formula;
    bool *recorded; /* by instruction */

    /* The level being written: each member if `by` is NULL, or else groups with these labels. */
    const char *level, *by, *members;
    bool is_share; /* so a result outside its range is dropped, as in the daemon */
} Translator;

/* Appends a selector for one of the formula's records; `step` may be NO_INDEX. */
void translator_add_step_record(Translator *translator, const char *name, size_t step);

/* Writes the expression so far as a rule, and starts the next. */
void translator_finish_rule(Translator *translator, const char *level, const char *name, size_t step);

/* The rules for each operand and for the members, which are in rules_operands.c. */
void translator_write_operands(Translator *translator);
