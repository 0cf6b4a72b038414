#include "daemon/collector/bus/backlog.h"

#include <poll.h>
#include <stdio.h>

#include "core/base/text.h"

/* One more answer may come on top of each. The system bus holds 127 MiB for a sender. */
enum { UNREAD_LIMIT = 32 << 20, QUEUED_LIMIT = 8 << 20 };

static bool calls_are_waiting(sd_bus *bus)
{
    uint64_t n = 0;

    sd_bus_get_n_queued_read(bus, &n);
    return n > 0 || poll(&(struct pollfd){ .fd = sd_bus_get_fd(bus), .events = POLLIN }, 1, 0) > 0;
}

static bool is_hasty(const Backlog *backlog, sd_bus_message *message)
{
    return text_equal(backlog->hasty, sd_bus_message_get_sender(message));
}

void backlog_note_message(Backlog *backlog, sd_bus_message *message)
{
    if (backlog->had_more && text_equal(backlog->sender, sd_bus_message_get_sender(message))) {
        if (!is_hasty(backlog, message))
            backlog->unread = 0;
        memcpy(backlog->hasty, backlog->sender, sizeof(backlog->hasty));
        backlog->unread += backlog->last_size;
    }
    backlog->had_more = false;
}

bool backlog_admits(Backlog *backlog, sd_bus_message *call)
{
    sd_bus *bus = sd_bus_message_get_bus(call);
    bool is_too_hasty = is_hasty(backlog, call) && backlog->unread > UNREAD_LIMIT;
    uint64_t n_queued = 0;

    sd_bus_get_n_queued_write(bus, &n_queued);
    if (n_queued == 0)
        backlog->queued = 0;

    /* The last call of a burst settles its account. */
    if (is_hasty(backlog, call) && !calls_are_waiting(bus))
        backlog->unread = 0;
    return !is_too_hasty && backlog->queued <= QUEUED_LIMIT;
}

void backlog_note_answer(Backlog *backlog, sd_bus_message *call, size_t size)
{
    snprintf(backlog->sender, sizeof(backlog->sender), "%s", sd_bus_message_get_sender(call) ?: "");
    backlog->had_more = calls_are_waiting(sd_bus_message_get_bus(call));
    backlog->last_size = size;
    backlog->queued += size;
}
