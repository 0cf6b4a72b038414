/* The answer of ListCgroups, busiest first. */
#pragma once

#include "daemon/ctl/client.h"

/* `screen` is the number of columns that there is room for, or SIZE_MAX. */
int top_print_cgroups(FILE *out, const cJSON *cgroups, size_t screen);
int top_print_cgroups_json(const cJSON *cgroups);
