/* Errors and process-wide settings. */
#ifndef TILEWORK_BASE_H
#define TILEWORK_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TW_API __attribute__((visibility("default")))
#define TW_MUST_USE __attribute__((warn_unused_result))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tw_status {
    TW_OK = 0,
    TW_ERR_INVALID,     /* the request is wrong */
    TW_ERR_UNSUPPORTED, /* valid, but not implemented: callers may fall back */
    TW_ERR_CARD_LIMIT,  /* would not fit the card */
    TW_ERR_NO_MEMORY,   /* does not fit the host */
} tw_status;

/* Caller-owned and optional (may be NULL); written only on failure. */
typedef struct tw_error {
    char message[4096];
} tw_error;

/* A line of the user's program, for errors and reports. `file` may be NULL and is never kept. */
typedef struct tw_source {
    const char *file;
    int line;
} tw_source;

#define TW_MAX_THREADS 256

typedef struct tw_settings {
    int threads;     /* TILEWORK_THREADS; by default the cores that this process may use */
    const char *isa; /* TILEWORK_ISA: "scalar", "avx2", "avx512" or "neon"; by default the best */
    bool log_ops;    /* TILEWORK_LOG=ops */
} tw_settings;

TW_API const char *tw_version(void);

/* The first call reads the environment, and fails while a variable holds a wrong value. */
TW_API TW_MUST_USE tw_status tw_settings_get(tw_settings *out_settings, tw_error *err);

/* Applies to ops called and programs compiled from now on. */
TW_API TW_MUST_USE tw_status tw_settings_set(const tw_settings *settings, tw_error *err);

/* Runs on the OpenMP team of a library that is already loaded, such as PyTorch, whenever that team
 * has our thread count. Two pools would spin on each other's cores. Returns whether one was found.
 */
TW_API bool tw_threads_share_openmp(void);

#ifdef __cplusplus
}
#endif
#endif
