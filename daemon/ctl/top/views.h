/* The two things that top can show. */
#pragma once

#include "daemon/ctl/client.h"

/* From GetDiagnosis, in the words of perfstatctl why. `answer` may be NULL. */
void top_print_answer(FILE *out, const cJSON *answer);

/* From GetMetrics and GetColumns: the host's values, and top-down bars for it and for each CPU. */
int top_print_host(FILE *out, const cJSON *values, const cJSON *columns, bool coloured);

/* From ListCgroups: a row for each, busiest first, in lines of at most `screen_width` characters. */
int top_print_cgroups(FILE *out, const cJSON *cgroups, size_t screen_width);
int top_print_cgroups_json(const cJSON *cgroups);
