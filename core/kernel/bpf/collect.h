/* What collect.bpf.c shares with the daemon. */
#pragma once

#include <linux/types.h>

/* What fills a word. A group's first counter fills the two before it, too: the enabled and running times. */
enum { WORD_NO_COUNTER, WORD_FIRST_COUNTER, WORD_NEXT_COUNTER };

/* More would take the verifier too long. */
enum { CELL_WORD_LIMIT = 2048 };

typedef struct CollectConstants {
    __u32 length; /* of a cell, in words; a multiple of 8 */
} CollectConstants;

/* Each CPU has one. After the words comes a byte for each, which says what fills it. */
typedef struct Cell {
    __u64 n_words;
    __u64 words[];
} Cell;

#define CELL_KINDS(cell, length) ((__u8 *)((cell)->words + (length)))
#define CELL_SIZE(length) (sizeof(Cell) + (length) * (sizeof(__u64) + 1))
