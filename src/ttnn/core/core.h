/* What the rows of this folder share. */
#ifndef TW_TTNN_CORE_CORE_H
#define TW_TTNN_CORE_CORE_H

#include "ttnn/call.h"

/* Specs (specs.c) */

/* Sets what `fields` has of dtype, layout, tile and memory_config. A block format implies tiles. */
TW_MUST_USE tw_status tw_core_read_format(tw_call *call, const tw_fields *fields, tw_spec *spec);

/* Reads the parameter `name`, a TensorSpec. */
TW_MUST_USE tw_status tw_core_read_spec(tw_call *call, const char *name, tw_spec *out_spec);

/* Upstream's checks of shards that a caller chose. They must also be there. */
TW_MUST_USE tw_status tw_core_check_shards(tw_call *call, const tw_spec *spec);

/* On the call's device, or else on the host with its memory config. */
TW_MUST_USE tw_status tw_core_create(tw_call *call, const tw_spec *spec, tw_tensor **out_tensor);

/* Values and padding (padding.c) */

/* Of values and padding together. */
TW_MUST_USE tw_status tw_core_stored_view(tw_call *call, tw_tensor *tensor, tw_view *out_view);

/* A new tensor that holds `padded`, of which spec->shape are values. */
TW_MUST_USE tw_status tw_core_create_padded(tw_call *call, const tw_spec *spec,
                                            const tw_shape *padded, tw_tensor **out_tensor);

/* Copies values, and padding too if both tensors have the same dtype and hold the same shape. */
TW_MUST_USE tw_status tw_core_copy(tw_call *call, tw_tensor *from, tw_tensor *to);

/* Returns a copy with the padding of `tensor`, in `output` unless that is NULL. */
TW_MUST_USE tw_status tw_core_return_copy(tw_call *call, tw_tensor *tensor, const tw_spec *spec,
                                          tw_tensor *output);

/* Fills all that `tensor` holds: `source` at `start`, which may be NULL for the origin, and the
 * call's argument `value_name` around it. `source` may be the values of `tensor`. */
TW_MUST_USE tw_status tw_core_pad(tw_call *call, const tw_view *source, const tw_shape *start,
                                  const char *value_name, tw_tensor *tensor);

/* The part of what `tensor` holds that has `shape` and begins at `start`, which may be NULL. */
TW_MUST_USE tw_status tw_core_window(tw_call *call, tw_tensor *tensor, const tw_shape *start,
                                     const tw_shape *shape, tw_view *out_view);

/* Refusals (transfer.c) */

/* Turns a refusal, by a check of what a card's kernel lacks, into a warning. */
TW_MUST_USE tw_status tw_core_only_warn(tw_call *call, tw_status status);

/* The checks of upstream's copy program. */
TW_MUST_USE tw_status tw_core_check_copy(tw_call *call, const tw_spec *from, const tw_spec *to);

/* A card converts formats only in tiles. */
TW_MUST_USE tw_status tw_core_check_conversion(tw_call *call, const tw_spec *from, tw_dtype dtype);

static inline bool tw_core_has_padding(const tw_tensor *tensor)
{
    tw_shape padded = tw_tensor_padded_shape(tensor);
    return !tw_shape_equal(&padded, &tensor->spec.shape);
}

/* For rows that only move bytes. */
#define TW_ANY_TILE .takes_tiny_tiles = true

#endif
