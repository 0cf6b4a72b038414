#include "core/base/arena.h"

#include <sanitizer/asan_interface.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>

enum { BLOCK_SIZE = 16 * 1024, ALIGNMENT = 8 };

typedef struct ArenaBlock {
    struct ArenaBlock *next;
    size_t used, size;
    alignas(ALIGNMENT) char data[];
} ArenaBlock;

static void free_blocks(ArenaBlock *block)
{
    while (block) {
        ArenaBlock *next = block->next;
        free(block);
        block = next;
    }
}

void arena_done(Arena *arena)
{
    free_blocks(STEAL(arena->blocks));
    free_blocks(STEAL(arena->spare_blocks));
}

void arena_clear(Arena *arena)
{
    while (arena->blocks) {
        ArenaBlock *block = arena->blocks;

        arena->blocks = block->next;
        block->next = arena->spare_blocks;
        arena->spare_blocks = block;
    }
}

/* A zeroed block: a spare one of that size, or else a new one. */
static ArenaBlock *take_block(Arena *arena, size_t size)
{
    for (ArenaBlock **link = &arena->spare_blocks; *link; link = &(*link)->next) {
        ArenaBlock *block = *link;
        if (block->size != size)
            continue;

        *link = block->next;
        ASAN_UNPOISON_MEMORY_REGION(block->data, size);
        return memset(block, 0, sizeof(*block) + block->used);
    }
    return calloc(1, sizeof(ArenaBlock) + size);
}

static ArenaBlock *add_block(Arena *arena, size_t needed)
{
    bool large = needed > BLOCK_SIZE / 4;
    size_t size = large ? needed : BLOCK_SIZE;
    ArenaBlock *block = take_block(arena, size);
    if (!block)
        return NULL;

    /* A large allocation has a block to itself, and the current block stays current. */
    ArenaBlock **link = large && arena->blocks ? &arena->blocks->next : &arena->blocks;
    block->size = size;
    block->next = *link;
    *link = block;
    ASAN_POISON_MEMORY_REGION(block->data, size);
    return block;
}

void *arena_alloc(Arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        return NULL;

    size_t padded = roundup(bytes, ALIGNMENT);
    ArenaBlock *block = arena->blocks;
    if (!block || block->size - block->used < padded)
        block = add_block(arena, padded);
    if (!block)
        return NULL;

    void *memory = block->data + block->used;
    block->used += padded;
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    return memory;
}

void *arena_copy(Arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = arena_alloc(arena, count, size);
    return copy && count > 0 ? memcpy(copy, items, count * size) : copy;
}

char *arena_strndup(Arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1, 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

char *arena_strdup(Arena *arena, const char *text)
{
    return arena_strndup(arena, text, strlen(text));
}

int arena_adopt(Arena *arena, const char **text)
{
    if (!*text)
        return 0;
    *text = arena_strdup(arena, *text);
    return *text ? 0 : -ENOMEM;
}

char *arena_printf(Arena *arena, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    char *text = length < 0 ? NULL : arena_alloc(arena, (size_t)length + 1, 1);
    if (!text)
        return NULL;
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void *arena_grow(Arena *arena, void *items, size_t n, size_t *room, size_t size)
{
    if (n < *room)
        return items;

    size_t wanted = MAX(2 * n, 2);
    void *grown = arena_alloc(arena, wanted, size);
    if (!grown)
        return NULL;
    *room = wanted;
    return n > 0 ? memcpy(grown, items, n * size) : grown;
}

int strings_add(Arena *arena, Strings *strings, const char *text)
{
    const char *copy = arena_strdup(arena, text);
    return copy ? array_push(arena, strings, copy) : -ENOMEM;
}

int strings_add_all(Arena *arena, Strings *strings, const Strings *texts)
{
    FOR_EACH(text, *texts)
        if (strings_add(arena, strings, *text) < 0)
            return -ENOMEM;
    return 0;
}

bool strings_have(const Strings *strings, const char *text)
{
    FOR_EACH(item, *strings)
        if (strcmp(*item, text) == 0)
            return true;
    return false;
}

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void strings_sort(Strings *strings)
{
    if (strings->n > 0)
        qsort(strings->items, strings->n, sizeof(*strings->items), compare_texts);
}

size_t indices_find(const Indices *indices, size_t index)
{
    for (size_t i = 0; i < indices->n; i++)
        if (indices->items[i] == index)
            return i;
    return NO_INDEX;
}

int indices_add(Arena *arena, Indices *indices, size_t index)
{
    return indices_find(indices, index) == NO_INDEX ? array_push(arena, indices, index) : 0;
}
