#include "daemon/common/policy.h"

#include "core/base/text.h"

bool suites_allow(const Pairs *suites, const char *exchange, const char *cipher)
{
    if (suites->n == 0)
        return !text_equal(exchange, RSA_EXCHANGE);
    FOR_EACH(suite, *suites)
        if (text_equal(suite->name, exchange) && text_equal(suite->value, cipher))
            return true;
    return false;
}

static void put_pem(Buffer *out, const Pem *pem)
{
    words_put_text(out, pem->name ?: "");
    words_put_bytes(out, pem->bytes ?: "", pem->length);
}

static void put_strings(Buffer *out, const Strings *strings)
{
    WORDS_PUT(out, strings->n);
    FOR_EACH(text, *strings)
        words_put_text(out, *text);
}

static void put_pairs(Buffer *out, const Pairs *pairs)
{
    WORDS_PUT(out, pairs->n);
    FOR_EACH(pair, *pairs) {
        words_put_text(out, pair->name);
        words_put_text(out, pair->value);
    }
}

void policy_write(const Policy *policy, Buffer *out)
{
    WORDS_PUT(out, policy->asks_clients, policy->requires_clients, policy->limits_client_names,
              policy->request_interval, policy->request_burst, policy->versions.oldest,
              policy->versions.newest);
    put_pem(out, &policy->certificate);
    put_pem(out, &policy->key);
    put_pem(out, &policy->client_ca);
    words_put_text(out, policy->token ?: "");
    put_strings(out, &policy->client_names);
    put_strings(out, &policy->curves);
    put_pairs(out, &policy->suites);
    put_pairs(out, &policy->users);
    put_pairs(out, &policy->headers);
}

static const char *take_optional(WordReader *reader)
{
    const char *text = words_take_text(reader);

    return *text ? text : NULL;
}

static void take_pem(WordReader *reader, Pem *pem)
{
    pem->name = take_optional(reader);
    pem->bytes = words_take_bytes(reader, &pem->length);
}

static int take_strings(WordReader *reader, Arena *arena, Strings *strings)
{
    int r = 0;

    for (size_t n = words_take_count(reader); r == 0 && n > 0; n--)
        r = array_push(arena, strings, words_take_text(reader));
    return r;
}

static int take_pairs(WordReader *reader, Arena *arena, Pairs *pairs)
{
    int r = 0;

    for (size_t n = words_take_count(reader); r == 0 && n > 0; n--) {
        const char *name = words_take_text(reader);

        r = array_push(arena, pairs, (Pair){ name, words_take_text(reader) });
    }
    return r;
}

int policy_read(Policy *policy, Arena *arena, WordReader reader)
{
    *policy = (Policy){ .asks_clients = words_take(&reader, 1) };
    policy->requires_clients = words_take(&reader, 1);
    policy->limits_client_names = words_take(&reader, 1);
    policy->request_interval = words_take(&reader, UINT64_MAX);
    policy->request_burst = words_take(&reader, UINT64_MAX);
    policy->versions.oldest = (unsigned)words_take(&reader, 3);
    policy->versions.newest = (unsigned)words_take(&reader, 3);
    take_pem(&reader, &policy->certificate);
    take_pem(&reader, &policy->key);
    take_pem(&reader, &policy->client_ca);
    policy->token = take_optional(&reader);

    if (take_strings(&reader, arena, &policy->client_names) < 0 ||
        take_strings(&reader, arena, &policy->curves) < 0 ||
        take_pairs(&reader, arena, &policy->suites) < 0 || take_pairs(&reader, arena, &policy->users) < 0 ||
        take_pairs(&reader, arena, &policy->headers) < 0)
        return -ENOMEM;
    return reader.damaged ? -EBADMSG : 0;
}

bool is_bcrypt_hash(const char *text)
{
    return text[0] == '$' && text[1] == '2' && text[2] && strchr("abxy", text[2]) && text[3] == '$';
}
