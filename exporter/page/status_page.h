#pragma once

#include "core/frame/frame.h"

#define STATUS_PAGE_REQUEST                          \
    ((FrameRequest){ .length = WHOLE_WINDOW,         \
                     .scopes = SCOPE_BIT(SCOPE_CPU), \
                     .cgroups = true,                \
                     .columns = true,                \
                     .all_cgroups = true })

/* The HTML, from a frame for that request. The web process serves page.css and page.js. */
void status_page_write(Buffer *out, const Frame *frame);
