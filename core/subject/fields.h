/* How a subject is told to users: as Prometheus labels, or as keys on D-Bus and in JSON. */
#pragma once

#include "core/subject/subject.h"

typedef enum FieldUse {
    FOR_SERIES,  /* the labels of its series, whose name has the scope */
    FOR_VALUES,  /* beside one of its values, which has a `unit` of its own */
    FOR_LISTING, /* in a list of subjects of one kind */
} FieldUse;

typedef enum FieldType { FIELD_TEXT, FIELD_NUMBER, FIELD_FLAG } FieldType;

typedef struct Field {
    const char *name;
    FieldType type;
    const char *text; /* any bytes, borrowed from the subject; not NULL */
    int number;       /* also of a flag */
} Field;

typedef struct Fields {
    Field items[10];
    size_t n;
} Fields;

Fields subject_fields(const Subject *subject, FieldUse use);
