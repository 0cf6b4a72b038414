/* The command line of both programs: the settings' flags, and whichever the caller adds. */
#pragma once

#include "config/settings.h"

/* Sets *value to its argument, or to "" if it takes none. A table of them ends in one without a name. */
typedef struct Flag {
    const char *name;
    char letter;
    bool takes_value;
    const char **value;
    Strings *values; /* for one that may repeat: all of them. May be NULL */
} Flag;

typedef struct CommandLine {
    Arena arena;
    SettingsSource settings;
    Strings words;  /* that are not flags */
    char **command; /* what follows "--", or NULL */
} CommandLine;

/* argv[0] is skipped. The result borrows from argv. */
int command_line_parse(CommandLine *line, char **argv, const Flag *flags, Error *error);
void command_line_done(CommandLine *line);

extern const char settings_flags_help[];
