/* Readers of the config objects that several families take. */
#ifndef TW_TTNN_CONFIGS_H
#define TW_TTNN_CONFIGS_H

#include "tensor/spec.h"
#include "ttnn/schema.h"

typedef enum tw_fidelity {
    TW_LOFI,
    TW_HIFI2,
    TW_HIFI3,
    TW_HIFI4,
} tw_fidelity;

typedef enum tw_slice_type {
    TW_SLICE_NOT, /* everything is in L1 at once */
    TW_SLICE_HEIGHT,
    TW_SLICE_WIDTH,
} tw_slice_type;

/* Indexed by value and ended by NULL. */
extern const char *const tw_fidelity_names[];
extern const char *const tw_slice_type_names[];

/* Only the fidelity changes values; the rest sizes circular buffers. */
typedef struct tw_compute_config {
    tw_fidelity fidelity;
    bool float32_dest, accumulates_in_l1, full_dest;
} tw_compute_config;

/* For None these give `fallback`, or no cores. */
tw_memory_config tw_fields_memory(const tw_fields *fields, const char *name,
                                  const tw_memory_config *fallback);
tw_compute_config tw_fields_compute(const tw_fields *fields, const char *name,
                                    tw_compute_config fallback);
tw_grid tw_fields_grid(const tw_fields *fields, const char *name, tw_grid fallback);
tw_core_set tw_fields_cores(const tw_fields *fields, const char *name);

TW_MUST_USE tw_status tw_fields_shape(const tw_fields *fields, const char *name,
                                      tw_shape *out_shape, tw_error *err);

/* The integers of a list that need not be a valid shape. */
TW_MUST_USE tw_status tw_fields_ints(const tw_fields *fields, const char *name, tw_shape *out_ints,
                                     tw_error *err);

/* Counts a negative `dim` from the end. A scalar has one axis here, as in PyTorch. */
TW_MUST_USE tw_status tw_axis_of(int64_t dim, int64_t rank, int64_t *out_axis, tw_error *err);

extern const tw_memory_config tw_dram;

#endif
