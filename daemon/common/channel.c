#include "daemon/common/channel.h"

#include <sys/socket.h>

typedef union Control {
    struct cmsghdr header;
    char room[CMSG_SPACE(MESSAGE_DESCRIPTOR_LIMIT * sizeof(int))];
} Control;

int channel_send(int channel, const Message *message, const int *fds, size_t n_fds)
{
    struct iovec content = { (void *)message, sizeof(*message) };
    struct msghdr envelope = { .msg_iov = &content, .msg_iovlen = 1 };
    Control control = { .room = "" };

    assert(n_fds <= MESSAGE_DESCRIPTOR_LIMIT);
    if (n_fds > 0) {
        control.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(n_fds * sizeof(int)),
                                           .cmsg_level = SOL_SOCKET,
                                           .cmsg_type = SCM_RIGHTS };
        memcpy(CMSG_DATA(&control.header), fds, n_fds * sizeof(int));
        envelope.msg_control = &control;
        envelope.msg_controllen = CMSG_SPACE(n_fds * sizeof(int));
    }
    return sendmsg(channel, &envelope, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? negative_errno() : 0;
}

int channel_receive(int channel, Message *message, int *fds, size_t *n_fds)
{
    struct iovec content = { message, sizeof(*message) };
    struct msghdr envelope = { .msg_iov = &content, .msg_iovlen = 1 };
    Control control;

    /* Without room for them, the kernel closes the descriptors and never gives them to us. */
    assert(*n_fds <= MESSAGE_DESCRIPTOR_LIMIT);
    if (*n_fds > 0) {
        envelope.msg_control = &control;
        envelope.msg_controllen = CMSG_LEN(*n_fds * sizeof(int));
    }
    *n_fds = 0;
    ssize_t size = recvmsg(channel, &envelope, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0)
        return negative_errno();

    const struct cmsghdr *header = CMSG_FIRSTHDR(&envelope);
    if (fds && header && header->cmsg_type == SCM_RIGHTS) {
        *n_fds = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds, CMSG_DATA(header), *n_fds * sizeof(int));
    }
    if (size == sizeof(*message) && !(envelope.msg_flags & (MSG_TRUNC | MSG_CTRUNC)))
        return 0;

    while (*n_fds > 0)
        close(fds[--*n_fds]);
    if (size == 0)
        return -EPIPE;
    return size == sizeof(*message) && !(envelope.msg_flags & MSG_TRUNC) ? -EMFILE : -EBADMSG;
}

int channel_receive_request(int channel, Message *message)
{
    int r = channel_receive(channel, message, NULL, &(size_t){ 0 });

    if (r == -EMFILE || (r == 0 && (message->type != MESSAGE_WANT_PAGE || message->page >= N_PAGES)))
        return -EBADMSG;
    return r;
}
