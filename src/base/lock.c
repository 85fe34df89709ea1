#include "base/lock.h"

#include <stdatomic.h>
#include <time.h>

/* A fork waits until no thread holds a lock, and meanwhile none takes its first. Counting threads
 * needs no list of the locks and no order among them. */
static atomic_int holders, forks;
static _Thread_local int held;

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
}

static void become_a_holder(void)
{
    for (holders++; forks > 0; holders++) {
        holders--;
        while (forks > 0)
            nap();
    }
}

void tw_lock(pthread_mutex_t *mutex)
{
    if (held++ == 0)
        become_a_holder();
    pthread_mutex_lock(mutex);
}

void tw_unlock(pthread_mutex_t *mutex)
{
    pthread_mutex_unlock(mutex);
    if (--held == 0)
        holders--;
}

static void before_fork(void)
{
    forks++;
    /* The others may be waiting for a lock of this very thread. */
    while (held == 0 && holders > 0)
        nap();
}

static void in_parent(void)
{
    forks--;
}

static void in_child(void)
{
    forks = 0;
    holders = held > 0;
}

__attribute__((constructor)) static void guard_forks(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}
