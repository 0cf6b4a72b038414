/* The key `ibs`: an object, which merges across files. */
#include "config/values.h"

#define SHORTEST_PERIOD (UINT64_C(1) << 16)
#define LONGEST_PERIOD (UINT64_C(1) << 32)
#define PERIOD_STEP 16 /* the hardware has no bits for less */

const IbsSettings default_ibs_settings = { .period = UINT64_C(1) << 24 };

static int read_switch(KeyInput *input, const cJSON *value, bool *on)
{
    if (!cJSON_IsBool(value) && !cJSON_IsNull(value))
        return value_expected(input, value, "true or false");
    *on = cJSON_IsTrue(value);
    return 0;
}

static int read_op(KeyInput *input, const cJSON *value)
{
    return read_switch(input, value, &input->settings->ibs.op);
}

static int read_fetch(KeyInput *input, const cJSON *value)
{
    return read_switch(input, value, &input->settings->ibs.fetch);
}

static int read_period(KeyInput *input, const cJSON *value)
{
    uint64_t period = default_ibs_settings.period;

    int r = read_whole_number(input, value, SHORTEST_PERIOD, LONGEST_PERIOD, &period);
    if (r < 0)
        return r;
    input->settings->ibs.period = period - period % PERIOD_STEP;
    return 0;
}

static const Member members[] = {
    { "op", read_op, 0 },
    { "fetch", read_fetch, 0 },
    { "period", read_period, 0 },
    { NULL, NULL, 0 },
};

int read_ibs(KeyInput *input, const cJSON *value)
{
    if (cJSON_IsNull(value)) {
        input->settings->ibs = default_ibs_settings;
        return 0;
    }
    if (!cJSON_IsObject(value))
        return value_expected(input, value, "an object such as {\"op\": true, \"fetch\": true}");
    return read_members(input, value, members);
}

cJSON *write_ibs(const Settings *settings)
{
    cJSON *object = cJSON_CreateObject();

    if (object && cJSON_AddBoolToObject(object, "op", settings->ibs.op) &&
        cJSON_AddBoolToObject(object, "fetch", settings->ibs.fetch) &&
        cJSON_AddNumberToObject(object, "period", (double)settings->ibs.period))
        return object;
    cJSON_Delete(object);
    return NULL;
}
