#pragma once

#include "core/base/macro.h"

/*
 * Memory for objects that die together, such as a catalog or a plan. A zeroed Arena is empty. Allocations
 * are zeroed, stay where they are, and are NULL when memory runs out.
 */
typedef struct Arena {
    struct ArenaBlock *blocks, *spare_blocks;
} Arena;

void arena_done(Arena *arena);

/* Empties it, but keeps the memory: the same allocations again take no more. */
void arena_clear(Arena *arena);

void *arena_alloc(Arena *arena, size_t count, size_t size);
void *arena_copy(Arena *arena, const void *items, size_t count, size_t size);
char *arena_strdup(Arena *arena, const char *text);
char *arena_strndup(Arena *arena, const char *text, size_t length);
char *arena_printf(Arena *arena, const char *format, ...) PRINTF(2, 3);

/* Replaces *text, which may be NULL, with a copy. */
int arena_adopt(Arena *arena, const char **text);

#define arena_new(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type)))

/* A growing array in an arena. Adding an item may move the others. */
#define ARRAY(type)     \
    struct {            \
        type *items;    \
        size_t n, room; \
    }

#define FOR_EACH(item, array) \
    for (__auto_type item = (array).items; (item) && (item) < (array).items + (array).n; (item)++)

/* Appends the value; 0 or -ENOMEM. */
#define array_push(arena, array, ...)                                                                      \
    ({                                                                                                     \
        __typeof__(array) array_ = (array);                                                                \
        void *items_ = arena_grow(arena, array_->items, array_->n, &array_->room, sizeof(*array_->items)); \
        if (items_) {                                                                                      \
            array_->items = items_;                                                                        \
            array_->items[array_->n] = (__VA_ARGS__);                                                      \
            array_->n++;                                                                                   \
        }                                                                                                  \
        items_ ? 0 : -ENOMEM;                                                                              \
    })

/* Where n items and one more fit. */
void *arena_grow(Arena *arena, void *items, size_t n, size_t *room, size_t size);

typedef ARRAY(const char *) Strings;
typedef ARRAY(size_t) Indices;

/* Appends a copy of the text. */
int strings_add(Arena *arena, Strings *strings, const char *text);
int strings_add_all(Arena *arena, Strings *strings, const Strings *texts);
bool strings_have(const Strings *strings, const char *text);
void strings_sort(Strings *strings);

/* Appends the index unless it is there already. */
int indices_add(Arena *arena, Indices *indices, size_t index);
size_t indices_find(const Indices *indices, size_t index);
