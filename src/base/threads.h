/* Runs one function on a team of threads. */
#ifndef TW_BASE_THREADS_H
#define TW_BASE_THREADS_H

typedef struct tw_member {
    int index, team_size;
} tw_member;

typedef void tw_team_job(void *context, tw_member member);

/* The caller is member 0. The team may be smaller than asked for, down to the caller alone: when
 * another call has the threads, or the system gives no more. */
void tw_team_run(int threads, tw_team_job *job, void *context);

/* Waits for the whole team. */
void tw_team_barrier(tw_member member);

#endif
