/* Readers of a row's tensors, indexes and axes, by the name of their parameter. */
#ifndef TW_TTNN_OPERANDS_H
#define TW_TTNN_OPERANDS_H

#include "ttnn/checks.h"

#define TW_OUTPUT_OPTIONS "MemoryConfig? memory_config=None, Tensor? output_tensor=None"

/* The tensor of the schema's first parameter. */
static inline tw_tensor *tw_first_operand(const tw_call *call)
{
    return tw_fields_at(&call->args, 0)->tensor;
}

/* The view of a parameter's tensor, in `shape` unless that is NULL. None gives an absent view. */
TW_MUST_USE tw_status tw_operand_view(tw_call *call, const char *name, const tw_shape *shape,
                                      tw_view *out_view);

/* A tensor argument, with its values. All but the name is zero for None. */
typedef struct tw_operand {
    const char *name;
    tw_tensor *tensor;
    const tw_spec *spec;
    tw_view view;
    tw_view padded; /* the same with its padding, which some of upstream's ops take for values */
} tw_operand;

/* `rank` is zero for any. The first refuses empty and row-major tensors, the second only the empty.
 */
TW_MUST_USE tw_status tw_read_tiles(tw_call *call, const char *name, int64_t rank, int dtypes,
                                    tw_operand *out_operand);
TW_MUST_USE tw_status tw_read_operand(tw_call *call, const char *name, int64_t rank, int dtypes,
                                      tw_operand *out_operand);

/* Row-major. A sharded table is repeated on each core; the view is of one copy. */
TW_MUST_USE tw_status tw_read_page_table(tw_call *call, const char *name, tw_operand *out_table);

/* The indexes of an `int[]` parameter. */
TW_MUST_USE tw_status tw_view_indexes(tw_call *call, const char *name, tw_view *out_view);

/* Dense copies of a small view, for a row to look at. NULL in a dry run. */
TW_MUST_USE tw_status tw_read_integers(tw_call *call, const tw_view *view,
                                       const int32_t **out_values);
TW_MUST_USE tw_status tw_read_floats(tw_call *call, const tw_view *view, const float **out_values);

/* Reads a list that must have an item for each of `rank` axes. */
TW_MUST_USE tw_status tw_read_per_axis(tw_call *call, const char *name, int64_t rank,
                                       tw_shape *out_ints);

/* Reads an axis of `tensor`, which must not be a scalar. */
TW_MUST_USE tw_status tw_read_axis(tw_call *call, const char *name, const tw_tensor *tensor,
                                   int64_t *out_axis);

/* Reads a list of axes as a bit for each. None, or an empty list, means all. */
TW_MUST_USE tw_status tw_read_axes(tw_call *call, const char *name, int64_t rank,
                                   int32_t *out_axes);

#endif
