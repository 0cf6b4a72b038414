#include "core/base/words.h"

#include <math.h>

void words_put_bytes(Buffer *out, const void *bytes, size_t length)
{
    WORDS_PUT(out, length);
    buffer_append(out, bytes, length);
    buffer_append(out, &(uint64_t){ 0 }, WORD - length % WORD);
}

void words_put_text(Buffer *out, const char *text)
{
    words_put_bytes(out, text, strlen(text));
}

uint64_t words_take(WordReader *reader, uint64_t most)
{
    uint64_t word = 0;

    reader->damaged |= reader->end - reader->at < WORD;
    if (!reader->damaged) {
        memcpy(&word, reader->at, WORD);
        reader->at += WORD;
    }
    reader->damaged |= word > most;
    return reader->damaged ? 0 : word;
}

size_t words_take_count(WordReader *reader)
{
    return (size_t)words_take(reader, (uint64_t)(reader->end - reader->at));
}

double words_take_double(WordReader *reader)
{
    uint64_t bits = words_take(reader, UINT64_MAX);
    double number;

    memcpy(&number, &bits, sizeof(number));
    return number;
}

bool words_is_amount(double number)
{
    return isfinite(number) && number >= 0;
}

double words_take_amount(WordReader *reader)
{
    double amount = words_take_double(reader);

    reader->damaged |= !words_is_amount(amount);
    return reader->damaged ? 0 : amount;
}

const char *words_take_bytes(WordReader *reader, size_t *length)
{
    *length = words_take_count(reader);
    size_t padded = *length + WORD - *length % WORD;
    const char *bytes = reader->at;

    reader->damaged |= padded > (size_t)(reader->end - reader->at) || bytes[*length] != '\0';
    if (reader->damaged) {
        *length = 0;
        return "";
    }
    reader->at += padded;
    return bytes;
}

const char *words_take_text(WordReader *reader)
{
    size_t length;

    return words_take_bytes(reader, &length);
}
