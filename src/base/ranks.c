#include "base/ranks.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/cpu.h"
#include "base/error.h"
#include "base/mpi.h"

enum {
    DEFAULT_TIMEOUT = 600,
    LARGEST_MESSAGE = 1 << 30, /* MPI counts in ints */
};

/* What a rank is about to do. */
typedef struct intent {
    tw_digest key;
    int64_t call_number; /* negative when it leaves */
    char what[232];
} intent;

typedef enum standing {
    ALONE,
    JOINED,
    AT_ODDS, /* every rank knows it, so they can still end together */
    CUT_OFF, /* MPI must not be called again */
    LEFT,
} standing;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int own_rank, rank_count = 1;
static _Atomic int64_t call_count;

static struct {
    standing standing;
    tw_mpi mpi;
    tw_mpi_handle comm;
    bool started_mpi;
    pid_t process;
    double timeout;
    intent own, *all; /* never freed: a request that timed out still points here */
    tw_error failure;
    tw_traffic traffic;
} world;

int tw_rank(void)
{
    return own_rank;
}

int tw_rank_count(void)
{
    return rank_count;
}

static tw_status check(int code)
{
    if (code == 0)
        return TW_OK;
    char text[TW_MPI_LONGEST_ERROR] = "";
    int length;
    world.mpi.error_string(code, text, &length);
    world.standing = CUT_OFF;
    return tw_fail(&world.failure, TW_ERR_INVALID,
                   "MPI failed on rank %d, perhaps because another rank died: %s", tw_rank(), text);
}

static tw_status read_timeout(tw_error *err)
{
    const char *text = getenv("TILEWORK_MPI_TIMEOUT");
    char *end = NULL;
    world.timeout = text && *text ? strtod(text, &end) : DEFAULT_TIMEOUT;
    if (world.timeout > 0 && (!end || !*end))
        return TW_OK;
    return tw_fail(err, TW_ERR_INVALID,
                   "TILEWORK_MPI_TIMEOUT is '%.100s'; it must be a positive number of seconds",
                   text);
}

static tw_status start_mpi(void)
{
    const tw_mpi *mpi = &world.mpi;
    int is_started, provided, rank, count;
    TW_TRY(check(mpi->initialized(&is_started)));
    if (!is_started)
        TW_TRY(check(mpi->init_thread(NULL, NULL, TW_MPI_THREAD_SERIALIZED, &provided)));
    world.started_mpi = !is_started;
    world.process = getpid();
    /* A communicator of our own keeps these messages apart from the application's. */
    TW_TRY(check(mpi->comm_dup(mpi->world, &world.comm)));
    TW_TRY(check(mpi->comm_set_errhandler(world.comm, mpi->errors_return)));
    TW_TRY(check(mpi->comm_rank(world.comm, &rank)));
    TW_TRY(check(mpi->comm_size(world.comm, &count)));
    world.standing = CUT_OFF;
    if (count != tw_mpi_launched_ranks())
        return tw_fail(&world.failure, TW_ERR_INVALID,
                       "the launcher started %d ranks, but the MPI library sees %d; set "
                       "TILEWORK_MPI_LIBRARY to the library of your mpirun",
                       tw_mpi_launched_ranks(), count);
    world.all = calloc((size_t)count, sizeof *world.all);
    if (!world.all)
        return tw_fail_no_memory(&world.failure);
    own_rank = rank;
    rank_count = count;
    world.standing = JOINED;
    return TW_OK;
}

static tw_status check_standing(tw_error *err)
{
    if (world.standing == ALONE)
        return TW_OK;
    if (world.standing != JOINED)
        return tw_fail(err, TW_ERR_INVALID, "%s", world.failure.message);
    if (world.process != getpid())
        return tw_fail(err, TW_ERR_INVALID,
                       "a forked child of a rank cannot reach the other ranks");
    return TW_OK;
}

static tw_status join_locked(tw_error *err)
{
    if (world.standing == ALONE && tw_mpi_launched_ranks() > 1) {
        TW_TRY(read_timeout(err));
        TW_TRY(tw_mpi_load(&world.mpi, err));
        if (start_mpi() == TW_OK)
            return TW_OK;
    }
    return check_standing(err);
}

tw_status tw_ranks_join(tw_error *err)
{
    pthread_mutex_lock(&lock);
    tw_status status = join_locked(err);
    pthread_mutex_unlock(&lock);
    return status;
}

static tw_status await(tw_mpi_handle *request)
{
    static const double spinning_seconds = 0.02;
    int64_t ignored_status[8];
    for (double start = tw_seconds_now();;) {
        int is_done;
        TW_TRY(check(world.mpi.test(request, &is_done, ignored_status)));
        if (is_done)
            return TW_OK;
        double waited = tw_seconds_now() - start;
        if (waited > world.timeout)
            break;
        if (waited < spinning_seconds)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    }
    world.standing = CUT_OFF;
    return tw_fail(&world.failure, TW_ERR_INVALID,
                   "rank %d waited %g s for the other ranks at %s; one has died or is stuck, or "
                   "else raise TILEWORK_MPI_TIMEOUT",
                   tw_rank(), world.timeout, world.own.what);
}

static void describe(int rank)
{
    intent *of = &world.all[rank];
    of->what[sizeof of->what - 1] = '\0';
    if (of->call_number < 0)
        tw_error_append(&world.failure, "rank %d has ended", rank);
    else
        tw_error_append(&world.failure, "call %lld of rank %d is %s", (long long)of->call_number,
                        rank, of->what);
}

static tw_status agree(tw_digest key, int64_t call_number, const char *what)
{
    world.own = (intent){key, call_number};
    (void)snprintf(world.own.what, sizeof world.own.what, "%s", what);
    tw_mpi_handle request = 0, byte = world.mpi.byte;
    TW_TRY(check(world.mpi.iallgather(&world.own, sizeof(intent), byte, world.all, sizeof(intent),
                                      byte, world.comm, &request)));
    TW_TRY(await(&request));
    for (int rank = 1; rank < tw_rank_count(); rank++) {
        const intent *first = &world.all[0], *other = &world.all[rank];
        if (first->call_number == other->call_number && tw_digest_equal(first->key, other->key))
            continue;
        world.standing = AT_ODDS;
        tw_error_set(&world.failure, "the ranks disagree: ");
        describe(0);
        tw_error_append(&world.failure, ", but ");
        describe(rank);
        tw_error_append(&world.failure, "; all must make the same calls in the same order");
        return TW_ERR_INVALID;
    }
    return TW_OK;
}

static tw_status move_messages(const tw_message *messages, size_t count, tw_mpi_handle *requests)
{
    size_t posted = 0;
    for (const tw_message *message = messages; message < messages + count; message++) {
        for (size_t done = 0; done < message->bytes; done += LARGEST_MESSAGE) {
            size_t left = message->bytes - done;
            int bytes = left < LARGEST_MESSAGE ? (int)left : LARGEST_MESSAGE;
            TW_TRY(check((message->is_outgoing ? world.mpi.isend : world.mpi.irecv)(
                (char *)message->data + done, bytes, world.mpi.byte, message->peer, 0, world.comm,
                &requests[posted++])));
            world.traffic.messages_sent += message->is_outgoing;
            world.traffic.bytes_sent += message->is_outgoing ? bytes : 0;
        }
    }
    for (size_t i = 0; i < posted; i++)
        TW_TRY(await(&requests[i]));
    return TW_OK;
}

void tw_ranks_begin_call(void)
{
    call_count++;
}

tw_status tw_ranks_meet(tw_digest key, const char *what, const tw_message *messages, size_t count,
                        tw_error *err)
{
    size_t request_count = 1;
    for (size_t i = 0; i < count; i++)
        request_count += messages[i].bytes / LARGEST_MESSAGE + 1;
    tw_mpi_handle *requests = calloc(request_count, sizeof *requests);
    if (!requests)
        return tw_fail_no_memory(err);
    pthread_mutex_lock(&lock);
    tw_status status = check_standing(err);
    if (status == TW_OK && world.standing == JOINED) {
        world.traffic.meetings++;
        if (agree(key, call_count, what) != TW_OK ||
            move_messages(messages, count, requests) != TW_OK)
            status = check_standing(err);
    }
    pthread_mutex_unlock(&lock);
    free(requests);
    return status;
}

tw_traffic tw_ranks_traffic(void)
{
    pthread_mutex_lock(&lock);
    tw_traffic traffic = world.traffic;
    pthread_mutex_unlock(&lock);
    return traffic;
}

static tw_status leave_locked(tw_error *err)
{
    if (world.standing == ALONE || world.standing == LEFT || world.process != getpid())
        return TW_OK;
    int has_ended = 0;
    if (world.standing != CUT_OFF && (world.mpi.finalized(&has_ended) != 0 || has_ended))
        return TW_OK;
    tw_status status = TW_OK;
    if (world.standing == JOINED && agree((tw_digest){0}, -1, "its end") != TW_OK)
        status = check_standing(err);
    if (world.standing == CUT_OFF)
        return check_standing(err);
    if (world.started_mpi)
        world.mpi.finalize();
    world.standing = LEFT;
    tw_error_set(&world.failure, "this rank has left the others");
    return status;
}

tw_status tw_ranks_leave(tw_error *err)
{
    pthread_mutex_lock(&lock);
    tw_status status = leave_locked(err);
    pthread_mutex_unlock(&lock);
    return status;
}
