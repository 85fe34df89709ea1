/* A compiled graph: the host plan that runs it, and the card plan that says whether it fits. */
#ifndef TILEWORK_PROGRAM_H
#define TILEWORK_PROGRAM_H

#include "tilework/graph.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tw_program tw_program;

typedef struct tw_compile_options {
    const char *card;          /* NULL for TILEWORK_CARD, or "n150" if that is not set */
    const char *math_fidelity; /* of the card plan: "LoFi", "HiFi2", "HiFi3"; NULL for "HiFi4" */
    /* For both plans: "float32", "bfloat16", "bfloat8_b" or "bfloat4_b"; NULL keeps the graph's.
     * The weights of products take this format, and activations bfloat16 unless it is float32.
     * Inputs and outputs keep their dtypes. */
    const char *data_format;
} tw_compile_options;

/* All sizes are bytes. */
typedef struct tw_program_memory {
    const char *card;
    uint64_t dram_peak, dram_size; /* over all banks */
    uint64_t l1_peak, l1_size;     /* on the fullest core */
    uint64_t host_scratch;         /* the host plan's arena: no inputs, outputs or weights */
} tw_program_memory;

/* One TT-NN call of the card plan. The strings belong to the program. */
typedef struct tw_card_step {
    const char *op;   /* "ttnn.conv2d" */
    const char *note; /* a cast, or why the step is an estimate; may be empty */
    tw_type type;     /* of the result */
    tw_source source;
    bool estimate; /* no TT-NN op stands behind this step: only its result is counted */
} tw_card_step;

/* One kernel of the host plan. The strings belong to the program. */
typedef struct tw_host_step {
    const char *kernel;
    tw_type type; /* of the result */
    tw_source source;
    double flops; /* two for each multiply-add */
    double bytes; /* of all operands */
} tw_host_step;

/* Reads no weight, so they may be bound later. The program keeps its own copy of `graph` and its
 * own reference to `weights`. `options` may be NULL. Gives TW_ERR_CARD_LIMIT if the model does not
 * fit the card. The caller owns *out_program, which is NULL on failure. */
TW_API TW_MUST_USE tw_status tw_program_compile(const tw_graph *graph, tw_weights *weights,
                                                const tw_compile_options *options,
                                                tw_program **out_program, tw_error *err);

/* Writes a .twp file with the weights and the states as they are bound now. The file appears whole
 * or not at all, and may replace one that is loaded. On failure errno is the system's reason, or
 * zero if the system did not refuse. */
TW_API TW_MUST_USE tw_status tw_program_save(tw_program *program, const char *path, tw_error *err);

/* Checks a .twp file and compiles it for `card`, which may be NULL as in tw_compile_options. Gives
 * TW_ERR_UNSUPPORTED if the file needs a newer release. The program has its own weights and states.
 * The caller owns *out_program, which is NULL on failure. */
TW_API TW_MUST_USE tw_status tw_program_load(const char *path, const char *card,
                                             tw_program **out_program, tw_error *err);

/* Accepts NULL. No run of `program` may be in progress. */
TW_API void tw_program_destroy(tw_program *program);

/* Folds and packs the weights now; otherwise the next run does. */
TW_API TW_MUST_USE tw_status tw_program_prepare(tw_program *program, tw_error *err);

/* Inputs may have any strides, and those that the graph updates are written. Outputs are dense
 * arrays of the program's output types, and overlap nothing else. Runs that share a set of weights
 * take turns. */
TW_API TW_MUST_USE tw_status tw_program_run(tw_program *program, const tw_array *inputs,
                                            size_t input_count, const tw_array *outputs,
                                            size_t output_count, tw_error *err);

/* Runs as tw_program_run does, and writes the time of each host step to `out_seconds`. */
TW_API TW_MUST_USE tw_status tw_program_profile(tw_program *program, const tw_array *inputs,
                                                size_t input_count, const tw_array *outputs,
                                                size_t output_count, double *out_seconds,
                                                tw_error *err);

/* A run in two halves, such as a forward and a backward pass, which share the program's arena.
 * The first takes the leading inputs and gives the leading outputs, whose ops must all precede
 * those that read another input. Its arrays must stay as they are until the second, which takes and
 * gives the rest. Any other run of the program in between makes the second half fail. */
TW_API TW_MUST_USE tw_status tw_program_begin(tw_program *program, const tw_array *inputs,
                                              size_t input_count, const tw_array *outputs,
                                              size_t output_count, tw_error *err);
TW_API TW_MUST_USE tw_status tw_program_finish(tw_program *program, const tw_array *inputs,
                                               size_t input_count, const tw_array *outputs,
                                               size_t output_count, tw_error *err);

/* Whether runs draw random values. Each run draws new ones, which follow from the last seed and the
 * number of runs since, whatever the thread count. A new program has the seed 0. */
TW_API bool tw_program_is_random(const tw_program *program);
TW_API void tw_program_seed(tw_program *program, uint64_t seed);

TW_API tw_program_memory tw_program_get_memory(const tw_program *program);

/* tw_weights_packed_bytes of the program's set of weights, which others may share. */
TW_API uint64_t tw_program_packed_bytes(const tw_program *program);

/* It belongs to the program. NULL past the last index. */
TW_API const char *tw_program_input_name(const tw_program *program, size_t index);

/* Whether a run writes to that input. */
TW_API bool tw_program_updates_input(const tw_program *program, size_t index);

/* Each returns false past the last index. */
TW_API bool tw_program_get_input(const tw_program *program, size_t index, tw_type *out_type);
TW_API bool tw_program_get_output(const tw_program *program, size_t index, tw_type *out_type);
TW_API bool tw_program_get_host_step(const tw_program *program, size_t index,
                                     tw_host_step *out_step);
TW_API bool tw_program_get_card_step(const tw_program *program, size_t index,
                                     tw_card_step *out_step);

#ifdef __cplusplus
}
#endif
#endif
