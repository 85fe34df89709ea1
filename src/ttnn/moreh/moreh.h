/* What the training ops that Moreh added to TT-NN share. */
#ifndef TW_TTNN_MOREH_H
#define TW_TTNN_MOREH_H

#include "base/numbers.h"
#include "tensor/axes.h"
#include "ttnn/formulas.h"
#include "ttnn/operands.h"

#define TW_MOREH_KERNEL "ComputeKernelConfig? compute_kernel_config=None"
#define TW_MOREH_OPTIONS "MemoryConfig? memory_config=None, " TW_MOREH_KERNEL

/* Every tensor must be tiled, and bfloat16 or one of the dtypes in `also`. Targets are int32. */
TW_MUST_USE tw_status tw_moreh_check(tw_call *call, int also);

/* A result: the tensor given as the parameter `name`, or else a new one. */
typedef struct tw_moreh_result {
    const char *name;
    tw_shape shape;     /* a given tensor may have other dimensions of size 1 */
    const tw_shape *as; /* the shape to compute in, if it splits axes of `shape` */
    const char *memory; /* a parameter that places a new one, before memory_config does */
    tw_dtype dtype;     /* of a new one; none for that of the first operand */
    bool is_row_major;
} tw_moreh_result;

/* Adds the result to those of the call, and gives the view to compute it in. */
TW_MUST_USE tw_status tw_moreh_return_view(tw_call *call, tw_moreh_result result,
                                           tw_view *out_view);
TW_MUST_USE tw_status tw_moreh_return(tw_call *call, tw_moreh_result result, tw_formula formula);

/* Item `index` of are_required_outputs, which has `count` items; `fallback` without that list. */
TW_MUST_USE tw_status tw_moreh_is_required(tw_call *call, size_t index, size_t count, bool fallback,
                                           bool *out_is_required);

/* Scratch memory with start, start + step and so on, as float32 or int32. */
TW_MUST_USE tw_status tw_moreh_ramp(tw_call *call, tw_type type, double start, double step,
                                    tw_view *out_view);

/* The p-norm over `axes`, as PyTorch defines it for any p, in scratch memory. */
TW_MUST_USE tw_status tw_moreh_norm(tw_call *call, const tw_view *input, double p, int32_t axes,
                                    tw_view *out_view);

#endif
