#include "daemon/ctl/command.h"

const Command doctor_command = {
    .name = "doctor",
    .summary = "Check whether this host's counters can be used and trusted",
    .settings = SETTINGS_LOADED,
    .run = command_doctor,
};
