/* Open MPI or MPICH, loaded at run time. No header of either is needed: a handle is a pointer in
 * the first and an int in the second, and both travel in a uintptr_t. */
#ifndef TW_BASE_MPI_H
#define TW_BASE_MPI_H

#include <stdbool.h>
#include <stdint.h>

#include "tilework/base.h"

typedef uintptr_t tw_mpi_handle;

typedef struct tw_mpi {
    int (*initialized)(int *flag);
    int (*finalized)(int *flag);
    int (*init_thread)(int *argc, char ***argv, int required, int *provided);
    int (*finalize)(void);
    int (*comm_dup)(tw_mpi_handle comm, tw_mpi_handle *copy);
    int (*comm_rank)(tw_mpi_handle comm, int *rank);
    int (*comm_size)(tw_mpi_handle comm, int *size);
    int (*comm_set_errhandler)(tw_mpi_handle comm, tw_mpi_handle handler);
    int (*error_string)(int code, char *text, int *length);
    int (*iallgather)(const void *mine, int count, tw_mpi_handle type, void *all, int count_of_each,
                      tw_mpi_handle type_of_each, tw_mpi_handle comm, tw_mpi_handle *request);
    int (*isend)(void *data, int count, tw_mpi_handle type, int peer, int tag, tw_mpi_handle comm,
                 tw_mpi_handle *request);
    int (*irecv)(void *data, int count, tw_mpi_handle type, int peer, int tag, tw_mpi_handle comm,
                 tw_mpi_handle *request);
    int (*test)(tw_mpi_handle *request, int *flag, void *status);
    tw_mpi_handle world, byte, errors_return;
} tw_mpi;

enum {
    TW_MPI_THREAD_SERIALIZED = 2,
    TW_MPI_LONGEST_ERROR = 1024,
};

/* The number of ranks that a launcher's environment speaks of, or 1. Loads nothing. */
int tw_mpi_launched_ranks(void);

/* The launcher's library, or the one that TILEWORK_MPI_LIBRARY names. It stays loaded. */
TW_MUST_USE tw_status tw_mpi_load(tw_mpi *out_mpi, tw_error *err);

#endif
