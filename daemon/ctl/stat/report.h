/* A frame, as perfstatctl stat prints it. */
#pragma once

#include "core/meter/frame.h"

typedef struct Report {
    const Frame *frame;
    uint64_t started_at;
    bool json;
} Report;

int report_print(const Report *report);
