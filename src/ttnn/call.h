/* What a row's `run` works with.
 *
 * The device is locked and the arguments match the schema. The call owns every tensor made here and
 * releases it at the end, unless it was returned; so a row may fail at any point. In a dry run
 * views have no data and primitives are skipped; so a row is written once for both. */
#ifndef TW_TTNN_CALL_H
#define TW_TTNN_CALL_H

#include "base/error.h"
#include "device/tensor.h"
#include "ops/primitives.h"
#include "tilework/ttnn.h"
#include "ttnn/configs.h"
#include "ttnn/registry.h"

struct tw_call {
    const tw_ttnn_op *op;
    tw_fields args;
    tw_device *device; /* NULL if no argument names one */
    bool is_dry;
    tw_error *err;

    tw_ttnn_results *results;
    size_t result_capacity;
    tw_tensor **tensors;
    size_t tensor_count, tensor_capacity;

    int program_count;
    bool names_its_programs;

    bool has_mesh;                 /* an argument is a mesh, or the tensor of one */
    const tw_mesh_call *mesh_call; /* the call that this is one chip's share of, or NULL */
    int chip;
};

/* Upstream would raise here too. The op's name is put in front. */
#define tw_refuse(call, ...) tw_fail((call)->err, TW_ERR_INVALID, __VA_ARGS__)

/* Says what a card would do differently. Fails under TILEWORK_STRICT=1. */
TW_MUST_USE tw_status tw_call_warn(tw_call *call, const char *format, ...) TW_PRINTF(2);

/* Adds a result; `group` is NULL or static. */
TW_MUST_USE tw_status tw_call_return_in(tw_call *call, const char *group, tw_arg result);
TW_MUST_USE tw_status tw_call_return(tw_call *call, tw_tensor *tensor);

/* Runs another row as one step of a composite op, and gives its first result. That is a temporary
 * on the card, like any tensor of the call. Write the arguments with TW_ARGS. */
TW_MUST_USE tw_status tw_call_step(tw_call *call, const char *name, const tw_arg *args,
                                   size_t arg_count, tw_tensor **out_tensor);

/* Refusals that many ops share; `name` is the operand's. */
TW_MUST_USE tw_status tw_call_need_tiles(tw_call *call, const tw_tensor *tensor, const char *name);
TW_MUST_USE tw_status tw_call_need_floats(tw_call *call, const tw_tensor *tensor, const char *name);

/* Placement (place.c) */

/* On the device, if the call has one. A missing shard spec is spread over all cores. */
TW_MUST_USE tw_status tw_call_create(tw_call *call, const tw_spec *spec, tw_tensor **out_tensor);
/* This one keeps the memory config, which Tensor.to uses later. */
TW_MUST_USE tw_status tw_call_create_on_host(tw_call *call, const tw_spec *spec,
                                             tw_tensor **out_tensor);
TW_MUST_USE tw_status tw_call_create_view(tw_call *call, tw_tensor *tensor, const tw_spec *spec,
                                          tw_tensor **out_tensor);

/* The call takes a reference of its own. */
TW_MUST_USE tw_status tw_call_keep(tw_call *call, tw_tensor *tensor);

/* Releases a temporary before the call ends, as upstream does. An argument is left alone. */
void tw_call_free(tw_call *call, tw_tensor *tensor);

/* The tensor that the caller gave as the parameter `name`, or else a new one. */
TW_MUST_USE tw_status tw_call_output(tw_call *call, const char *name, const tw_spec *spec,
                                     tw_tensor **out_tensor);

/* Sets spec->memory to the `memory_config` argument, or else to that of `input`, whose shards are
 * resized if they do not suit `spec`. */
void tw_call_place(const tw_call *call, const tw_spec *input, tw_spec *spec);

/* `tensor` itself if it has `spec` already, or else a converted copy. */
TW_MUST_USE tw_status tw_call_convert(tw_call *call, tw_tensor *tensor, const tw_spec *spec,
                                      tw_tensor **out_tensor);

/* The ledger (place.c). An estimate that does not fit is a warning. */

TW_MUST_USE tw_status tw_call_estimate(tw_call *call, tw_event_kind kind, tw_buffer_type buffer,
                                       int64_t bytes);
TW_MUST_USE tw_status tw_call_estimate_program(tw_call *call, const tw_circular_buffers *buffers);
TW_MUST_USE tw_status tw_call_run_program(tw_call *call, const tw_circular_buffers *buffers);

/* The estimate for an op that streams its operands and its result, two tiles at a time. */
TW_MUST_USE tw_status tw_call_stream(tw_call *call, int operand_count, tw_dtype operand_dtype,
                                     const tw_tensor *result);

/* Charges a tiled temporary of one of upstream's composites, with the dtype and the memory of
 * `like`, and then frees the one in *held, which may be NULL. For sharded memory it is an estimate.
 */
TW_MUST_USE tw_status tw_call_hold_next(tw_call *call, const tw_spec *like, tw_shape shape,
                                        tw_tensor **held);

/* The program cache (program_cache.c). Each charge of circular buffers counts as a program, whose
 * key is the op with its arguments. A row that knows upstream's keys names its programs first. */

TW_MUST_USE tw_status tw_call_cache_program(tw_call *call, tw_digest key);
TW_MUST_USE tw_status tw_call_cache_own_program(tw_call *call);
tw_digest tw_digest_add_spec(tw_digest key, const tw_spec *spec);

/* Values (compute.c) */

TW_MUST_USE tw_status tw_call_view(tw_call *call, tw_tensor *tensor, tw_view *out_view);

/* Dense working memory on the host, which the card does not see. Block formats become float32. */
TW_MUST_USE tw_status tw_call_scratch(tw_call *call, tw_type type, tw_view *out_view);

/* Changes `view` in place, through a copy if strides cannot express `shape`. */
TW_MUST_USE tw_status tw_call_reshape_view(tw_call *call, tw_view *view, const tw_shape *shape);

/* Changes `view` in place to one of `expr`, a function of one float, applied to it. */
TW_MUST_USE tw_status tw_call_map_view(tw_call *call, tw_view *view, const tw_expr *expr);

TW_MUST_USE tw_status tw_call_run(tw_call *call, const tw_op_def *op, const tw_op_args *args,
                                  const tw_view *output);

/* Fills `output`, whose shape may differ from that of the primitive's result but not its size. */
TW_MUST_USE tw_status tw_call_compute(tw_call *call, const tw_op_def *op, const tw_op_args *args,
                                      tw_tensor *output);
TW_MUST_USE tw_status tw_call_copy(tw_call *call, const tw_view *source, tw_tensor *output);

/* Unlike tw_call_copy, into part of a tensor. In a block format that part is whole groups. */
TW_MUST_USE tw_status tw_call_copy_view(tw_call *call, const tw_view *source,
                                        const tw_view *target);

/* A number as a constant for a tensor of `dtype`. Refuses what an integer format cannot hold. */
TW_MUST_USE tw_status tw_call_scalar(tw_call *call, const tw_arg *number, tw_dtype dtype,
                                     tw_scalar *out_scalar);

#endif
