/* Programs of your own Metalium kernels; see docs/kernels.md.
 *
 * A program is plain data that the caller owns. Zero is the default of every field. */
#ifndef TILEWORK_METAL_H
#define TILEWORK_METAL_H

#include "tilework/device.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TW_METAL_CB_INDEXES 32
#define TW_METAL_SEMAPHORES 16
#define TW_METAL_RUNTIME_ARGS 341 /* of one kernel on one core, with the common ones */

/* A core runs at most one kernel of each role. */
typedef enum tw_metal_role {
    TW_METAL_READER, /* RISCV_1, on NoC 0 */
    TW_METAL_WRITER, /* RISCV_0, on NoC 1 */
    TW_METAL_COMPUTE,
    TW_METAL_ROLE_COUNT,
} tw_metal_role;

typedef enum tw_metal_fidelity {
    TW_METAL_HIFI4,
    TW_METAL_HIFI3,
    TW_METAL_HIFI2,
    TW_METAL_LOFI,
} tw_metal_fidelity;

typedef struct tw_metal_words {
    const uint32_t *items;
    size_t count;
} tw_metal_words;

typedef struct tw_metal_define {
    const char *name, *value;
} tw_metal_define;

typedef struct tw_metal_named_arg {
    const char *name;
    uint32_t value;
} tw_metal_named_arg;

typedef struct tw_metal_core_args {
    int x, y;
    tw_metal_words args;
} tw_metal_core_args;

typedef struct tw_metal_kernel {
    const char *path, *code; /* one of the two */
    bool is_c;               /* C11 instead of C++17, which a path that ends in ".c" says too */
    tw_metal_role role;
    tw_core_set cores;

    tw_metal_words compile_args, common_args;
    const tw_metal_named_arg *named_args;
    const tw_metal_define *defines;
    const tw_metal_core_args *runtime_args;
    size_t named_arg_count, define_count, runtime_arg_count;

    bool uses_other_noc; /* of a reader or a writer */

    tw_metal_fidelity fidelity;   /* of a compute kernel, like the rest */
    bool float32_dest, full_dest; /* halve and double the destination registers */
} tw_metal_kernel;

typedef struct tw_metal_cb_format {
    uint32_t index, page_size;
    tw_dtype dtype;
} tw_metal_cb_format;

/* A region of L1, which the indexes of its formats share. */
typedef struct tw_metal_cb {
    tw_core_set cores;
    uint32_t size;
    uint32_t address; /* that of an L1 tensor to lie on; 0 to take new room */
    const tw_metal_cb_format *formats;
    size_t format_count;
} tw_metal_cb;

/* Its id is its index in the program. */
typedef struct tw_metal_semaphore {
    tw_core_set cores;
    uint32_t initial_value;
} tw_metal_semaphore;

typedef struct tw_metal_program {
    const tw_metal_kernel *kernels;
    const tw_metal_cb *cbs;
    const tw_metal_semaphore *semaphores;
    size_t kernel_count, cb_count, semaphore_count;
    uint64_t seed; /* shuffles the schedule; 0 for TILEWORK_KERNEL_SEED, or else no shuffle */
} tw_metal_program;

/* Compiles what is not cached, and runs the program to its end. Kernels reach every tensor of the
 * device by its tw_tensor_address. A kernel's mistake is TW_ERR_INVALID, after which tensors in
 * DRAM may be partly written. `out_warning` may be NULL; it gets what a card would do differently,
 * or an empty message. */
TW_API TW_MUST_USE tw_status tw_metal_run(tw_device *device, const tw_metal_program *program,
                                          tw_error *out_warning, tw_error *err);

/* The coordinates by which kernels name the core (x, y) on the NoC. */
TW_API TW_MUST_USE tw_status tw_metal_noc_coordinates(tw_device *device, int x, int y, int *out_x,
                                                      int *out_y, tw_error *err);

#ifdef __cplusplus
}
#endif
#endif
