#pragma once

#include "core/meter/frame.h"

#define STATUS_PAGE_REQUEST ((FrameRequest){ .length = WHOLE_WINDOW, .scopes = SCOPE_BIT(SCOPE_CPU) })

/* One self-contained HTML page, from a frame for that request. */
void status_page_write(Buffer *out, const Frame *frame);
