#pragma once

#include "core/session/cadence.h"
