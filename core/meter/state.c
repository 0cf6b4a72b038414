#include "core/meter/state.h"

#include <inttypes.h>
#include <xxhash.h>

#include "core/base/hash.h"

#define MAGIC "perfstat"

typedef struct SectionHeader {
    char name[WORD];
    uint64_t size;
} SectionHeader;

static uint64_t checksum(const Buffer *state, uint64_t version)
{
    const char *content = state->data + sizeof(StateHeader);
    size_t size = state->length - sizeof(StateHeader);

    return version == 1 ? hash_bytes(content, size) : XXH3_64bits(content, size);
}

static WordReader content_of(const Buffer *state)
{
    return (WordReader){ state->data + sizeof(StateHeader), state->data + state->length, false };
}

void state_begin(Buffer *state, uint64_t sequence)
{
    StateHeader header = { .version = STATE_VERSION, .sequence = sequence };

    memcpy(header.magic, MAGIC, sizeof(header.magic));
    buffer_clear(state);
    buffer_append(state, &header, sizeof(header));
}

size_t state_begin_section(Buffer *state, const char *name)
{
    SectionHeader header = { 0 };

    assert(strlen(name) < sizeof(header.name));
    memcpy(header.name, name, strlen(name) + 1);
    buffer_append(state, &header, sizeof(header));
    return state->length;
}

void state_end_section(Buffer *state, size_t start)
{
    uint64_t size = state->length - start;

    if (!state->failed)
        memcpy(state->data + start - sizeof(size), &size, sizeof(size));
}

int state_finish(Buffer *state)
{
    StateHeader header;

    if (state->failed)
        return -ENOMEM;
    memcpy(&header, state->data, sizeof(header));
    header.size = state->length;
    header.checksum = checksum(state, header.version);
    memcpy(state->data, &header, sizeof(header));
    return 0;
}

static int upgrade(Buffer *state, const StateHeader *header)
{
    CLEANUP(buffer_done) Buffer upgraded = { 0 };
    WordReader content = content_of(state);
    int r = 0;

    state_begin(&upgraded, header->sequence);
    if (header->version == 1)
        r = state_convert_v1(content, &upgraded);
    else
        buffer_append(&upgraded, content.at, (size_t)(content.end - content.at));
    if (r < 0)
        return r;
    if (upgraded.failed)
        return -ENOMEM;

    r = state_convert_v2(&upgraded);
    if (r < 0)
        return r;
    r = state_finish(&upgraded);
    if (r < 0)
        return r;
    SWAP(*state, upgraded);
    return 0;
}

int state_open(Buffer *state, uint64_t *sequence, Error *error)
{
    StateHeader header = { 0 };

    if (state->length >= sizeof(header))
        memcpy(&header, state->data, sizeof(header));
    if (memcmp(header.magic, MAGIC, sizeof(header.magic)) != 0)
        return error_set(error, -EBADMSG, "it is not perfstatd's");
    if (header.version < 1 || header.version > STATE_VERSION)
        return error_set(error, -EBADMSG,
                         "it has version %" PRIu64 ", and this release reads up to version %d",
                         header.version, STATE_VERSION);
    if (header.size < sizeof(header) || header.size > state->length)
        return error_set(error, -EBADMSG, "it is damaged");

    /* A longer state that was written to the same file earlier has left its end there. */
    state->length = (size_t)header.size;
    if (header.checksum != checksum(state, header.version))
        return error_set(error, -EBADMSG, "it is damaged");

    *sequence = header.sequence;
    int r = header.version < STATE_VERSION ? upgrade(state, &header) : 0;
    return r == -EBADMSG ? error_set(error, r, "it is damaged") : r;
}

bool state_find_section(const Buffer *state, const char *name, WordReader *section)
{
    WordReader rest = content_of(state);
    SectionHeader header;

    while ((size_t)(rest.end - rest.at) >= sizeof(header)) {
        memcpy(&header, rest.at, sizeof(header));
        rest.at += sizeof(header);
        if (header.size > (size_t)(rest.end - rest.at))
            return false;

        *section = (WordReader){ rest.at, rest.at + header.size, false };
        if (strncmp(header.name, name, sizeof(header.name)) == 0)
            return true;
        rest.at = section->end;
    }
    return false;
}
