#include "base/mpi.h"

#include <dlfcn.h>
#include <limits.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/numbers.h"

static const struct {
    const char *size_variable;
    const char *libraries[4];
} launchers[] = {
    {"OMPI_COMM_WORLD_SIZE", {"libmpi.so.40", "libmpi.40.dylib"}},
    {"PMI_SIZE", {"libmpich.so.12", "libmpi.so.12", "libmpi.12.dylib"}},
};

static const struct {
    const char *name;
    size_t offset;
} functions[] = {
    {"MPI_Initialized", offsetof(tw_mpi, initialized)},
    {"MPI_Finalized", offsetof(tw_mpi, finalized)},
    {"MPI_Init_thread", offsetof(tw_mpi, init_thread)},
    {"MPI_Finalize", offsetof(tw_mpi, finalize)},
    {"MPI_Comm_dup", offsetof(tw_mpi, comm_dup)},
    {"MPI_Comm_rank", offsetof(tw_mpi, comm_rank)},
    {"MPI_Comm_size", offsetof(tw_mpi, comm_size)},
    {"MPI_Comm_set_errhandler", offsetof(tw_mpi, comm_set_errhandler)},
    {"MPI_Error_string", offsetof(tw_mpi, error_string)},
    {"MPI_Iallgather", offsetof(tw_mpi, iallgather)},
    {"MPI_Isend", offsetof(tw_mpi, isend)},
    {"MPI_Irecv", offsetof(tw_mpi, irecv)},
    {"MPI_Test", offsetof(tw_mpi, test)},
};

/* Fixed by MPICH's binary interface. */
enum {
    MPICH_WORLD = 0x44000000,
    MPICH_BYTE = 0x4c00010d,
    MPICH_ERRORS_RETURN = 0x54000001,
};

static size_t find_launcher(void)
{
    size_t index = 0;
    while (index + 1 < TW_COUNT_OF(launchers) && !getenv(launchers[index].size_variable))
        index++;
    return index;
}

int tw_mpi_launched_ranks(void)
{
    const char *text = getenv(launchers[find_launcher()].size_variable);
    long count = text ? strtol(text, NULL, 10) : 1;
    return count > 1 && count <= INT_MAX ? (int)count : 1;
}

/* Global, because Open MPI's plug-ins look for its symbols. */
static void *open_library(void)
{
    const char *chosen = getenv("TILEWORK_MPI_LIBRARY");
    if (chosen && *chosen)
        /* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the user chooses the library. */
        return dlopen(chosen, RTLD_NOW | RTLD_GLOBAL);
    void *library = NULL;
    for (const char *const *name = launchers[find_launcher()].libraries; *name && !library; name++)
        library = dlopen(*name, RTLD_NOW | RTLD_GLOBAL);
    return library;
}

tw_status tw_mpi_load(tw_mpi *out_mpi, tw_error *err)
{
    void *library = open_library();
    if (!library)
        return tw_fail(err, TW_ERR_INVALID,
                       "this process is one of %d ranks, but MPI cannot be loaded (%.500s); set "
                       "TILEWORK_MPI_LIBRARY to the Open MPI or MPICH library of your mpirun",
                       tw_mpi_launched_ranks(), dlerror());
    for (size_t i = 0; i < TW_COUNT_OF(functions); i++) {
        void *function = dlsym(library, functions[i].name);
        if (!function)
            return tw_fail(err, TW_ERR_INVALID,
                           "the MPI library has no %s; TILEWORK_MPI_LIBRARY must name that of Open "
                           "MPI or MPICH",
                           functions[i].name);
        memcpy((char *)out_mpi + functions[i].offset, (const void *)&function, sizeof function);
    }
    out_mpi->world = (tw_mpi_handle)dlsym(library, "ompi_mpi_comm_world");
    out_mpi->byte = (tw_mpi_handle)dlsym(library, "ompi_mpi_byte");
    out_mpi->errors_return = (tw_mpi_handle)dlsym(library, "ompi_mpi_errors_return");
    if (!out_mpi->world) {
        out_mpi->world = MPICH_WORLD;
        out_mpi->byte = MPICH_BYTE;
        out_mpi->errors_return = MPICH_ERRORS_RETURN;
    }
    return TW_OK;
}
