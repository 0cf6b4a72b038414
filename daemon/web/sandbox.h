/* What the web process gives up before it reads a byte from the network. */
#pragma once

#include "core/base/error.h"

/*
 * Leaves root if it can, and gives up every capability. Other processes can no longer trace it. If it has to
 * stay with the collector's user, `limitation` says so.
 */
int sandbox_drop_privileges(Error *limitation);

/* From now on it can open no file and no connection, and can start, signal or trace no process. */
int sandbox_filter_calls(void);
