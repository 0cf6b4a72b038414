#include "daemon/web/hasher.h"

#include <crypt.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/socket.h>

static int own_end;
static sem_t has_started;

static void *work(void *unused)
{
    static struct crypt_data scratch;
    Attempt attempt;

    sem_post(&has_started);
    while (recv(own_end, &attempt, sizeof(attempt), 0) == sizeof(attempt)) {
        const char *hash = crypt_rn(attempt.password, attempt.hash, &scratch, sizeof(scratch));
        bool matches = hash && gnutls_memcmp(hash, attempt.hash, strlen(attempt.hash) + 1) == 0;

        explicit_bzero(&attempt, sizeof(attempt));
        send(own_end, &matches, sizeof(matches), MSG_NOSIGNAL);
    }
    return NULL;
}

/* A thread's first steps take system calls that the filter will forbid, so they are waited for. */
int hasher_start(void)
{
    pthread_t thread;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return negative_errno();
    own_end = ends[1];
    sem_init(&has_started, false, 0);
    if (pthread_create(&thread, NULL, work, NULL) != 0)
        return -ENOMEM;
    while (sem_wait(&has_started) < 0)
        continue;
    return ends[0];
}
