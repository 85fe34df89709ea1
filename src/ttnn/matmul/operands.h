/* Checks and views of operands that the products and the transformer ops share. */
#ifndef TW_TTNN_OPERANDS_H
#define TW_TTNN_OPERANDS_H

#include "ops/product/streamed.h"
#include "ttnn/call.h"

/* Returns from the caller with a refusal unless `holds`. */
#define TW_NEED(call, holds, ...) TW_TRY((holds) ? TW_OK : tw_refuse(call, __VA_ARGS__))

/* Sets of dtypes, and of memory layouts. */
enum {
    TW_TAKES_FLOAT32 = 1 << TW_FLOAT32,
    TW_TAKES_BFLOAT16 = 1 << TW_BFLOAT16,
    TW_TAKES_BFLOAT8 = 1 << TW_BFLOAT8_B,
    TW_TAKES_BFLOAT4 = 1 << TW_BFLOAT4_B,
    TW_TAKES_INT32 = 1 << TW_INT32,
    TW_TAKES_UINT32 = 1 << TW_UINT32,
    TW_TAKES_UINT16 = 1 << TW_UINT16,
    TW_TAKES_PLAIN_FLOATS = TW_TAKES_FLOAT32 | TW_TAKES_BFLOAT16,
    TW_TAKES_WIDE_FLOATS = TW_TAKES_PLAIN_FLOATS | TW_TAKES_BFLOAT8,
    TW_TAKES_FLOATS = TW_TAKES_WIDE_FLOATS | TW_TAKES_BFLOAT4,
    TW_TAKES_NARROW_FLOATS = TW_TAKES_FLOATS & ~TW_TAKES_FLOAT32,
};
enum {
    TW_BY_PAGE = 1 << TW_INTERLEAVED,
    TW_BY_HEIGHT = 1 << TW_HEIGHT_SHARDED,
    TW_BY_WIDTH = 1 << TW_WIDTH_SHARDED,
    TW_BY_BLOCK = 1 << TW_BLOCK_SHARDED,
};

/* Each names what it compares, and gives both numbers. */
TW_MUST_USE tw_status tw_need_equal(tw_call *call, const char *name, int64_t value,
                                    const char *other_name, int64_t other);
TW_MUST_USE tw_status tw_need_at_most(tw_call *call, const char *name, int64_t value,
                                      const char *limit_name, int64_t limit);
TW_MUST_USE tw_status tw_need_divisible(tw_call *call, const char *name, int64_t value,
                                        const char *divisor_name, int64_t divisor);

TW_MUST_USE tw_status tw_need_dtype(tw_call *call, const char *name, tw_dtype dtype, int dtypes);
TW_MUST_USE tw_status tw_need_layout(tw_call *call, const char *name,
                                     const tw_memory_config *memory, int layouts);
TW_MUST_USE tw_status tw_need_dram(tw_call *call, const char *name, const tw_tensor *tensor);
TW_MUST_USE tw_status tw_need_row_order(tw_call *call, const char *name,
                                        const tw_memory_config *memory);
TW_MUST_USE tw_status tw_need_grid(tw_call *call, const char *name, tw_grid grid);

/* Sharded, with shards as wide as the tensor. */
TW_MUST_USE tw_status tw_need_whole_rows(tw_call *call, const char *name, const tw_spec *spec);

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

/* Unlike tw_call_copy, into part of a tensor. In a block format that part is whole groups. */
TW_MUST_USE tw_status tw_copy_into(tw_call *call, const tw_view *source, const tw_view *target);

/* `count` cores of a set, after the first `skipped`: rectangle by rectangle, each along x first
 * unless `column_major`. Refuses if there are too few. */
TW_MUST_USE tw_status tw_take_cores(tw_call *call, tw_core_set cores, int64_t skipped,
                                    int64_t count, bool column_major, tw_core_set *out_cores);

bool tw_cores_meet(const tw_core_set *a, const tw_core_set *b);

static inline tw_core_set tw_all_cores(const tw_call *call)
{
    return tw_cores_of_grid(call->device->ledger.card.grid);
}

/* The tiles that a core's destination registers hold. */
int64_t tw_dest_tiles(tw_compute_config compute, tw_tile tile);

tw_dropped_bits tw_bits_dropped_by(tw_fidelity fidelity);

/* target = input * weight, without bias or activation. */
TW_MUST_USE tw_status tw_multiply_views(tw_call *call, tw_fidelity fidelity, const tw_view *input,
                                        const tw_view *weight, const tw_view *target);

/* With its last two axes exchanged. */
tw_view tw_view_transposed(const tw_view *view);

/* Matrix number `index` of the batch. */
tw_view tw_view_matrix(const tw_view *view, int64_t index);

#endif
