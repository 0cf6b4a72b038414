#pragma once

#include "core/base/macro.h"
#include "core/kernel/bpf/waits.h"

/* Gives each system call of this architecture its WaitCall. */
void calls_fill_table(uint8_t table[WAIT_CALL_NUMBERS]);

/* For people, as what a thread sleeps in. */
const char *call_words(WaitCall call);
