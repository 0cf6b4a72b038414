/* What a web process that has been taken over might send: messages on the channel, and lines for the log. */
#include "daemon/common/channel.h"

#include <sys/socket.h>

#include "daemon/common/log.h"
#include "tests/fuzz/fuzz.h"

static int lowest_free_descriptor(void)
{
    CLEANUP(closep) int fd = dup(STDERR_FILENO);

    return fd;
}

/* The first byte says whether a descriptor goes along. None may ever arrive. */
static void check_message(const uint8_t *data, size_t size)
{
    bool with_descriptor = data[0] & 1;
    Message message;
    size_t n_fds = 0;
    int pair[2];

    require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) == 0);
    if (with_descriptor && size - 1 == sizeof(message))
        require(channel_send(pair[0], memcpy(&message, data + 1, sizeof(message)), pair, 1) == 0);
    else
        require(send(pair[0], data + 1, size - 1, 0) == (ssize_t)size - 1);

    int lowest = lowest_free_descriptor();
    int r = channel_receive_request(pair[1], &message);
    require(r == 0 || r == -EBADMSG || (r == -EPIPE && size == 1));
    require(r < 0 || (!with_descriptor && size - 1 == sizeof(message) && message.page < N_PAGES));
    require(channel_receive(pair[1], &message, NULL, &n_fds) == -EAGAIN);
    require(lowest_free_descriptor() == lowest);
    close(pair[0]);
    close(pair[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { LARGEST = 4096 };
    char text[LARGEST + 1] = "";

    if (size == 0 || size > LARGEST)
        return 0;
    check_message(data, size);

    require(log_set_level("err", &(Error){ "" }) == 0);
    memcpy(text, data, size);
    log_relay(text, "web");
    return 0;
}
