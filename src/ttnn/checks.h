/* Refusals that many rows share. `name` is what the message calls the thing that is checked. */
#ifndef TW_TTNN_CHECKS_H
#define TW_TTNN_CHECKS_H

#include <inttypes.h>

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
    TW_TAKES_UINT8 = 1 << TW_UINT8,
    TW_TAKES_WORDS = TW_TAKES_BFLOAT16 | TW_TAKES_FLOAT32 | TW_TAKES_INT32 | TW_TAKES_UINT32,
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
TW_MUST_USE tw_status tw_need_memory_layout(tw_call *call, const char *name,
                                            const tw_memory_config *memory, int layouts);
TW_MUST_USE tw_status tw_need_dram(tw_call *call, const char *name, const tw_tensor *tensor);
TW_MUST_USE tw_status tw_need_row_order(tw_call *call, const char *name,
                                        const tw_memory_config *memory);
TW_MUST_USE tw_status tw_need_grid(tw_call *call, const char *name, tw_grid grid);

/* Sharded, with shards as wide as the tensor. */
TW_MUST_USE tw_status tw_need_whole_rows(tw_call *call, const char *name, const tw_spec *spec);

/* Of the parameter sub_core_grids; `most_ranges` is zero for any number. An op may leave some of
 * the cores unused, so those that the card lacks are only a warning. */
TW_MUST_USE tw_status tw_need_sub_cores(tw_call *call, int64_t most_ranges);

/* These check the tensor that was given as the parameter `name`; None passes. */
TW_MUST_USE tw_status tw_need_operand_dtype(tw_call *call, const char *name, int dtypes);
TW_MUST_USE tw_status tw_need_operand_layout(tw_call *call, const char *name, tw_layout layout);
TW_MUST_USE tw_status tw_need_operand_interleaved(tw_call *call, const char *name);

#endif
