#include "daemon/common/mailbox.h"

#include <sys/eventfd.h>

static Letter *take(Mailbox *mailbox)
{
    pthread_mutex_lock(&mailbox->lock);
    Letter *letter = STAILQ_FIRST(&mailbox->letters);
    if (letter) {
        STAILQ_REMOVE_HEAD(&mailbox->letters, link);
        letter->is_posted = false;
    }
    pthread_mutex_unlock(&mailbox->lock);
    return letter;
}

void mailbox_empty(Mailbox *mailbox)
{
    for (Letter *letter; (letter = take(mailbox));)
        letter->open(letter);
}

/* The bell rings once for each letter, so that a busy sender cannot keep the loop from its other work. */
static int on_bell(sd_event_source *source, int fd, uint32_t events, void *mailbox)
{
    eventfd_t rings;

    Letter *letter = eventfd_read(fd, &rings) == 0 ? take(mailbox) : NULL;
    if (letter)
        letter->open(letter);
    return 0;
}

int mailbox_init(Mailbox *mailbox, sd_event *loop)
{
    *mailbox = (Mailbox){ .lock = PTHREAD_MUTEX_INITIALIZER,
                          .fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE) };
    STAILQ_INIT(&mailbox->letters);
    if (mailbox->fd < 0)
        return negative_errno();

    int r = sd_event_add_io(loop, &mailbox->bell, mailbox->fd, EPOLLIN, on_bell, mailbox);
    if (r < 0) {
        closep(&mailbox->fd);
        return r;
    }
    return sd_event_source_set_io_fd_own(mailbox->bell, true);
}

void mailbox_done(Mailbox *mailbox)
{
    mailbox->bell = sd_event_source_disable_unref(mailbox->bell);
}

void mailbox_post(Mailbox *mailbox, Letter *letter)
{
    pthread_mutex_lock(&mailbox->lock);
    bool is_new = !letter->is_posted;
    if (is_new)
        STAILQ_INSERT_TAIL(&mailbox->letters, letter, link);
    letter->is_posted = true;
    pthread_mutex_unlock(&mailbox->lock);

    if (is_new)
        eventfd_write(mailbox->fd, 1);
}
