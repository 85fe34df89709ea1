/* Upstream moves data by chains of programs: untilize, move, tilize again. A route charges each
 * link's result to the ledger and counts its program. Only the last tensor is given values, in one
 * pass from the input; the others cost the host nothing. */
#ifndef TW_TTNN_MOVEMENT_ROUTE_H
#define TW_TTNN_MOVEMENT_ROUTE_H

#include "tensor/axes.h"
#include "ttnn/operands.h"

/* After a link fails the rest do nothing, and tw_route_end reports the failure. */
typedef struct tw_route {
    tw_call *call;
    tw_tensor *input;
    tw_spec spec;      /* where the route has got to */
    tw_tensor *tensor; /* the input, or the result of the last link */
    bool is_kept;      /* upstream holds `tensor` until the op ends */
    tw_status status;
} tw_route;

tw_route tw_route_from(tw_call *call, tw_tensor *input);

/* Names a program by its op and the attributes that its specs do not show. */
tw_digest tw_program_key(const char *name, const void *attributes, size_t bytes);

/* A program that changes the shape. Shards that do not suit it are resized, with a warning, unless
 * the caller chose them. */
void tw_route_move(tw_route *route, tw_digest program, const tw_shape *shape,
                   const tw_memory_config *memory);

/* The same, but into the tensor that the caller gave as the parameter `name`, if there is one. No
 * link may follow. */
void tw_route_move_into(tw_route *route, tw_digest program, const tw_shape *shape,
                        const tw_memory_config *memory, const char *name);

/* The same for a program that writes row-major `type` whatever it reads, into any `output_tensor`.
 */
void tw_route_move_to_rows(tw_route *route, tw_digest program, tw_type type,
                           const tw_memory_config *memory);

/* Each adds no link if there is nothing to change. Untilizing a block format gives bfloat16. */
void tw_route_convert(tw_route *route, tw_dtype dtype, tw_layout layout);
void tw_route_untilize(tw_route *route);
void tw_route_untilize_to(tw_route *route, const tw_memory_config *memory);
void tw_route_restore_format(tw_route *route);
void tw_route_swap(tw_route *route, int64_t a, int64_t b, const tw_memory_config *memory);
void tw_route_cast(tw_route *route, tw_dtype dtype);
void tw_route_place(tw_route *route, const tw_memory_config *memory);
void tw_route_interleave(tw_route *route);

/* Gives the last tensor, which has no values yet unless it is the input. */
TW_MUST_USE tw_status tw_route_end(tw_route *route, tw_tensor **out_tensor);

/* Ends the route, fills its last tensor from `values` in row-major order, and returns it. */
TW_MUST_USE tw_status tw_route_return(tw_route *route, const tw_view *values);

/* The same with the result of a primitive. */
TW_MUST_USE tw_status tw_route_return_result(tw_route *route, const tw_op_def *op,
                                             const tw_op_args *args);

/* The `memory_config` argument, or else that of `input`. */
tw_memory_config tw_wanted_memory(const tw_call *call, const tw_tensor *input);

/* Interleaved, in the same kind of buffer. */
tw_memory_config tw_interleaved(const tw_memory_config *memory);

/* A call that moves nothing gives its input back, unless that must go to `memory`. */
TW_MUST_USE tw_status tw_return_unmoved(tw_call *call, tw_tensor *input,
                                        const tw_memory_config *memory);

/* Sets the padding of a tiled tensor to the argument `name`. */
TW_MUST_USE tw_status tw_fill_padding(tw_call *call, tw_tensor *tensor, const char *name);

/* Warns if a card's kernel lacks the dtype. `supported` has a bit for each that it takes. */
TW_MUST_USE tw_status tw_warn_of_dtype(tw_call *call, tw_dtype dtype, int supported);

#endif
