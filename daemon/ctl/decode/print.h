/* IBS samples as text or JSON. There may be millions, so nothing here goes through printf. */
#pragma once

#include "core/ibs/recorded.h"

/* Of one size, so that copying one takes a few instructions. */
typedef struct Label {
    char text[47];
    uint8_t length;
} Label;

/* What goes before a field's value. */
typedef struct FieldLabels {
    size_t line; /* of the text: the fields of a register share one */
    Label first, later;
} FieldLabels;

typedef struct SamplePrinter {
    bool json;
    FieldLabels labels[N_IBS_FIELDS];
} SamplePrinter;

void sample_printer_init(SamplePrinter *printer, bool json);

/* To stdout. */
int sample_print(const SamplePrinter *printer, const RecordedIbs *sample);
