#include "core/base/words.h"

#include <math.h>

void words_put_text(Buffer *out, const char *text)
{
    size_t length = strlen(text);

    WORDS_PUT(out, length);
    buffer_append(out, text, length);
    buffer_append(out, &(uint64_t){ 0 }, WORD - length % WORD);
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

double words_take_amount(WordReader *reader)
{
    uint64_t bits = words_take(reader, UINT64_MAX);
    double amount;

    memcpy(&amount, &bits, sizeof(amount));
    reader->damaged |= !isfinite(amount) || amount < 0;
    return reader->damaged ? 0 : amount;
}

const char *words_take_text(WordReader *reader)
{
    size_t length = words_take_count(reader), padded = length + WORD - length % WORD;
    const char *text = reader->at;

    reader->damaged |= padded > (size_t)(reader->end - reader->at) || text[length] != '\0';
    reader->at += reader->damaged ? 0 : padded;
    return reader->damaged ? "" : text;
}
