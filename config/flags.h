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
    Strings words; /* that are not flags */
    const char *log_level;
    char **rest;         /* where parsing stopped */
    const char *unknown; /* the flag at which it failed, if that is why: "-x" or "--name" */
    char **command;      /* what follows "--", or NULL */
} CommandLine;

/* Parsing also stops at "--". */
typedef enum ParseUntil {
    UNTIL_THE_END,
    UNTIL_AFTER_A_WORD,
    UNTIL_A_COMMAND, /* the first word begins one, as if "--" stood before it */
} ParseUntil;

/* Adds to the line, which borrows from the arguments. The caller's flags go before the settings'. */
int command_line_parse(CommandLine *line, char **arguments, const Flag *flags, ParseUntil until,
                       Error *error);
void command_line_done(CommandLine *line);

extern const char settings_flags_help[];
