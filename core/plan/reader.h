#pragma once

/* How counters are read. The first takes whichever of the others is cheaper for the plan. */
typedef enum Reader { READER_AUTO, READER_SYSCALL, READER_BPF } Reader;
