/* Taking mutexes so that a fork waits for them: a child has no thread to release one. */
#ifndef TW_BASE_LOCK_H
#define TW_BASE_LOCK_H

#include <pthread.h>

void tw_lock(pthread_mutex_t *mutex);
void tw_unlock(pthread_mutex_t *mutex);

#endif
