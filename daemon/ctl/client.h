/* Calls to the daemon. Answers are turned into JSON trees, which are easier to walk than messages. */
#pragma once

#include <systemd/sd-bus.h>

#include "daemon/ctl/command.h"
#include "daemon/ctl/output.h"

/* The settings as the flags alone make them, without any file. */
int client_load_flags(Settings **settings, const Invocation *invocation);

/* -ENOTCONN, here and from a call, means that no daemon can be reached. */
int client_connect(sd_bus **bus, const Invocation *invocation);

/* `answer` may be NULL. Refused settings are -EINVAL. */
int client_call(sd_bus *bus, const char *method, cJSON **answer, Error *error, const char *types, ...);
int client_watch(sd_bus *bus, pid_t pid, const Strings *metrics, Error *error);
int client_get_properties(sd_bus *bus, cJSON **properties, Error *error);

/* Of a dictionary, by key, and of a structure, by position. A missing one is NULL, "" or NaN. */
const cJSON *member(const cJSON *object, const char *key);
const char *member_text(const cJSON *object, const char *key);
double member_number(const cJSON *object, const char *key);
const char *item_text(const cJSON *list, int index);
double item_number(const cJSON *list, int index);

/* One line for the tree, or one for each item of the list. */
int print_json_tree(const cJSON *tree);
int print_json_items(const cJSON *list);

/* For a row of GetMetrics: "cpu 3 cpu_core", and a table's row of name, value, unit and remarks. */
ShortText value_place_text(const cJSON *value);
void text_table_add_value(TextTable *table, const cJSON *value, bool with_place);
