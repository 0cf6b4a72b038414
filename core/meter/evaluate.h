#pragma once

#include "core/frame/frame.h"

/* Works out all the values and states of a table that has its estimates. */
int table_evaluate(Table *table, Arena *arena);

/* Adds a table without rows, which says only why there are none. */
int frame_add_obstacle(Frame *frame, const Schema *schema, SubjectKind kind, Availability obstacle);
