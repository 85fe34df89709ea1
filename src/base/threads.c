#include "base/threads.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>

#include "base/cpu.h"
#include "base/memory.h"
#include "tilework/base.h"

enum {
    SPINS_BEFORE_YIELD = 2000,
    SPINS_BEFORE_SLEEP = 4000, /* about 0.1 ms, which bridges the gap between two eager ops */
    SIZE_BITS = 16,
};

typedef struct worker {
    int index;
    uint64_t seen_ticket;
} worker;

static struct {
    /* The number of the latest job, above the size of its team. */
    _Alignas(TW_CACHE_LINE) _Atomic uint64_t ticket;
    tw_team_job *job;
    void *context;
    _Alignas(TW_CACHE_LINE) atomic_uint arrived;
    _Alignas(TW_CACHE_LINE) atomic_uint barriers_passed;
    _Alignas(TW_CACHE_LINE) atomic_bool taken;
    int worker_count;
    worker workers[TW_MAX_THREADS];
    pthread_mutex_t sleep_lock;
    pthread_cond_t wake;
} pool = {.sleep_lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};

static struct {
    void (*parallel)(void (*body)(void *), void *data, unsigned threads, unsigned flags);
    int (*max_threads)(void), (*team_size)(void), (*index)(void);
    atomic_bool usable;
    bool forked;
} openmp;

void tw_team_barrier(tw_member member)
{
    if (member.team_size == 1)
        return;
    unsigned passed = atomic_load(&pool.barriers_passed);
    if (atomic_fetch_add(&pool.arrived, 1) + 1 == (unsigned)member.team_size) {
        atomic_store_explicit(&pool.arrived, 0, memory_order_relaxed);
        atomic_store_explicit(&pool.barriers_passed, passed + 1, memory_order_release);
        return;
    }
    for (int64_t spins = 0; atomic_load(&pool.barriers_passed) == passed; spins++) {
        if (spins < SPINS_BEFORE_YIELD)
            tw_cpu_relax();
        else
            sched_yield();
    }
}

static uint64_t await_ticket(uint64_t seen)
{
    for (int spins = 0; spins < SPINS_BEFORE_SLEEP && pool.ticket == seen; spins++)
        tw_cpu_relax();
    if (pool.ticket == seen) {
        pthread_mutex_lock(&pool.sleep_lock);
        while (pool.ticket == seen)
            pthread_cond_wait(&pool.wake, &pool.sleep_lock);
        pthread_mutex_unlock(&pool.sleep_lock);
    }
    return pool.ticket;
}

static void take_part(tw_member member)
{
    pool.job(pool.context, member);
    tw_team_barrier(member);
}

static void *work(void *argument)
{
    worker self = *(worker *)argument;
    for (;;) {
        self.seen_ticket = await_ticket(self.seen_ticket);
        int team_size = (int)(self.seen_ticket % (1u << SIZE_BITS));
        if (self.index < team_size)
            take_part((tw_member){self.index, team_size});
    }
    return NULL;
}

/* Returns the size of the team that can be had. */
static int start_workers(int threads)
{
    if (pool.worker_count + 1 >= threads)
        return threads;
    /* Workers inherit the mask; signals belong to the application's threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (pool.worker_count + 1 < threads) {
        worker *next = &pool.workers[pool.worker_count];
        *next = (worker){pool.worker_count + 1, pool.ticket};
        pthread_t thread;
        if (pthread_create(&thread, NULL, work, next) != 0)
            break;
        pthread_detach(thread);
        pool.worker_count++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pool.worker_count + 1;
}

static void run_on_own_threads(int threads)
{
    int team_size = start_workers(threads);
    pthread_mutex_lock(&pool.sleep_lock);
    pool.ticket = ((pool.ticket >> SIZE_BITS) + 1) << SIZE_BITS | (uint64_t)team_size;
    pthread_mutex_unlock(&pool.sleep_lock);
    pthread_cond_broadcast(&pool.wake);
    take_part((tw_member){0, team_size});
}

static void openmp_body(void *unused)
{
    (void)unused;
    pool.job(pool.context, (tw_member){openmp.index(), openmp.team_size()});
}

/* Only the forking thread lives on in a child, and libgomp would wait for the others for ever. */
static void forget_threads(void)
{
    openmp.usable = false;
    openmp.forked = true;
    pool.worker_count = 0;
    pool.arrived = 0;
    pool.taken = false;
    pthread_mutex_init(&pool.sleep_lock, NULL);
    pthread_cond_init(&pool.wake, NULL);
}

__attribute__((constructor)) static void watch_for_fork(void)
{
    pthread_atfork(NULL, NULL, forget_threads);
}

void tw_team_run(int threads, tw_team_job *job, void *context)
{
    if (threads == 1 || atomic_exchange(&pool.taken, true)) {
        job(context, (tw_member){0, 1});
        return;
    }
    pool.job = job;
    pool.context = context;
    if (openmp.usable && openmp.max_threads() == threads)
        openmp.parallel(openmp_body, NULL, (unsigned)threads, 0);
    else
        run_on_own_threads(threads);
    pool.taken = false;
}

/* ISO C has no cast from what dlsym returns to a function pointer. */
static bool find_function(const char *name, void *out_function)
{
    void *address = dlsym(RTLD_DEFAULT, name);
    memcpy(out_function, (const void *)&address, sizeof address);
    return address != NULL;
}

static void find_openmp(void)
{
    openmp.usable = find_function("GOMP_parallel", (void *)&openmp.parallel) &&
                    find_function("omp_get_max_threads", (void *)&openmp.max_threads) &&
                    find_function("omp_get_num_threads", (void *)&openmp.team_size) &&
                    find_function("omp_get_thread_num", (void *)&openmp.index);
}

bool tw_threads_share_openmp(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!openmp.forked)
        pthread_once(&once, find_openmp);
    return openmp.usable;
}
