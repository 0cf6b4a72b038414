#pragma once

#include "core/plan/plan.h"

/* Logs the plan's notes, and why each missing metric and event is missing. Returns how many are. */
size_t plan_log(const Plan *plan);
