#include "daemon/ctl/command.h"

#include <inttypes.h>

#include "core/base/text.h"

const char *invocation_flag(const Invocation *invocation, const char *name)
{
    return command_line_flag(&invocation->line, name);
}

const Strings *invocation_flag_values(const Invocation *invocation, const char *name)
{
    return command_line_flag_values(&invocation->line, name);
}

int invocation_number(const Invocation *invocation, const char *name, uint64_t least, uint64_t most,
                      uint64_t *number)
{
    const char *text = invocation_flag(invocation, name);

    if (!text)
        return 0;
    if (text_to_u64(text, number) == 0 && *number >= least && *number <= most)
        return 0;
    if (least > 0 && most == UINT64_MAX)
        return error_set(invocation->error, -EINVAL,
                         "--%s: expected a whole number above %" PRIu64 ", not '%s'", name, least - 1, text);
    return error_set(invocation->error, -EINVAL,
                     "--%s: expected a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", name, least,
                     most, text);
}

char **invocation_command(const Invocation *invocation)
{
    char **command = invocation->line.command;

    return command && *command ? command : NULL;
}

int pid_parse(const char *text, pid_t *pid, Error *error)
{
    uint64_t number;

    if (text_to_u64(text, &number) < 0 || number == 0 || number > INT32_MAX)
        return error_set(error, -EINVAL, "expected a pid, not '%s'", text);
    *pid = (pid_t)number;
    return 0;
}
