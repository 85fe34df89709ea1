/* What the rows of gradients share. Each takes the result's gradient first, and returns a list. */
#ifndef TW_TTNN_BACKWARD_H
#define TW_TTNN_BACKWARD_H

#include "ttnn/formulas.h"

/* Pieces of schemas. */
#define TW_BW_ONE "Tensor grad_tensor, Tensor input_tensor, "
#define TW_BW_TWO "Tensor grad_tensor, Tensor input_tensor_a, Tensor input_tensor_b, "
#define TW_BW_MEMORY "MemoryConfig? memory_config=None"
#define TW_BW_OUTPUTS(first, second)                                                               \
    "bool[]? are_required_outputs=None, " TW_BW_MEMORY ", Tensor? " first "=None, Tensor? " second \
    "=None"

/* The name of the parameter for the tensor that takes result `index`; empty if the row has none. */
const char *tw_backward_output_name(const tw_call *call, int index);

/* Reads `are_required_outputs`. */
TW_MUST_USE tw_status tw_backward_is_required(tw_call *call, int index, bool *out_is_required);

#endif
