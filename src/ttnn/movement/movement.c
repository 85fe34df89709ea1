/* Ops that rearrange values. Each keeps its input's dtype and layout. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "ttnn/call.h"

static tw_status create_like(tw_call *call, const tw_tensor *input, const tw_shape *shape,
                             tw_tensor **out_result)
{
    tw_spec spec = input->spec;
    spec.shape = *shape;
    tw_call_place(call, &input->spec, &spec);
    TW_TRY(tw_call_output(call, "output_tensor", &spec, out_result));
    return tw_call_stream(call, 1, spec.dtype, *out_result);
}

static tw_status return_copy(tw_call *call, const tw_tensor *input, const tw_view *view)
{
    tw_tensor *result;
    TW_TRY(create_like(call, input, &view->shape, &result));
    TW_TRY(tw_call_copy(call, view, result));
    return tw_call_return(call, result);
}

/* A call that moves nothing gives its input back, unless that must go elsewhere. */
static tw_status return_unmoved(tw_call *call, tw_tensor *input)
{
    tw_spec spec = input->spec;
    tw_tensor *result;
    tw_call_place(call, &input->spec, &spec);
    TW_TRY(tw_call_convert(call, input, &spec, &result));
    return tw_call_return(call, result);
}

static tw_status read_one_per_axis(tw_call *call, const char *name, int64_t rank,
                                   tw_shape *out_ints)
{
    TW_TRY(tw_fields_ints(&call->args, name, out_ints, call->err));
    if (out_ints->rank != rank)
        return tw_refuse(call, "%s has %" PRId64 " items, but the tensor's rank is %" PRId64, name,
                         out_ints->rank, rank);
    return TW_OK;
}

static int64_t slice_bound(int64_t index, int64_t size)
{
    return tw_clamp(index < 0 ? index + size : index, 0, size);
}

static tw_status slice(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor");
    const tw_shape *shape = &input->spec.shape;
    tw_shape starts, ends, steps = tw_shape_with_rank(&(tw_shape){0}, shape->rank);
    TW_TRY(read_one_per_axis(call, "slice_start", shape->rank, &starts));
    TW_TRY(read_one_per_axis(call, "slice_end", shape->rank, &ends));
    if (tw_fields_has(&call->args, "slice_step"))
        TW_TRY(read_one_per_axis(call, "slice_step", shape->rank, &steps));

    tw_view view;
    TW_TRY(tw_call_view(call, input, &view));
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->dims[axis];
        if (steps.dims[axis] <= 0)
            return tw_refuse(call, "Step must be positive, not %" PRId64, steps.dims[axis]);
        int64_t step = tw_min(steps.dims[axis], size + 1);
        int64_t start = slice_bound(starts.dims[axis], size);
        int64_t length = tw_max(slice_bound(ends.dims[axis], size) - start, 0);
        view = tw_view_slice(&view, axis, length ? start : 0, tw_div_up(length, step), step);
    }
    if (tw_shape_equal(&view.shape, shape) && !tw_fields_has(&call->args, "output_tensor"))
        return return_unmoved(call, input);
    return return_copy(call, input, &view);
}

static tw_status concat_views(tw_call *call, tw_items tensors, tw_view *views)
{
    const tw_spec *first = &tensors.items[0].tensor->spec;
    for (size_t i = 0; i < tensors.count; i++) {
        const tw_spec *spec = &tensors.items[i].tensor->spec;
        if (spec->dtype != first->dtype || spec->layout != first->layout)
            return tw_refuse(call,
                             "All Tensors should have same dtypes and layouts, but tensors[0] is "
                             "%s and tensors[%zu] is %s",
                             tw_spec_text(first).text, i, tw_spec_text(spec).text);
        TW_TRY(tw_call_view(call, tensors.items[i].tensor, &views[i]));
    }
    tw_concat_params params;
    TW_TRY(
        tw_axis_of(tw_fields_int(&call->args, "dim"), first->shape.rank, &params.axis, call->err));
    tw_op_args args = {&params, views, (int)tensors.count};
    tw_type type;
    TW_TRY(tw_op_infer(&tw_op_concat, &args, &type, call->err));

    tw_spec spec = {.dtype = first->dtype,
                    .shape = type.shape,
                    .layout = first->layout,
                    .memory = tw_fields_memory(&call->args, "memory_config", &tw_dram)};
    tw_tensor *result;
    if (tensors.count == 1) {
        TW_TRY(tw_call_convert(call, tensors.items[0].tensor, &spec, &result));
    } else {
        TW_TRY(tw_call_create(call, &spec, &result));
        TW_TRY(tw_call_stream(call, 1, spec.dtype, result));
        TW_TRY(tw_call_compute(call, &tw_op_concat, &args, result));
    }
    return tw_call_return(call, result);
}

static tw_status concat(tw_call *call)
{
    tw_items tensors = tw_fields_items(&call->args, "tensors");
    if (tensors.count == 0 || tensors.count > INT32_MAX)
        return tw_refuse(call, "expected a non-empty list of Tensors");
    if (tw_fields_int(&call->args, "groups") != 1)
        return tw_fail(call->err, TW_ERR_UNSUPPORTED, "groups is not implemented in Tilework");
    tw_view *views = calloc(tensors.count, sizeof *views);
    if (!views)
        return tw_fail_no_memory(call->err);
    tw_status status = concat_views(call, tensors, views);
    free(views);
    return status;
}

static tw_status pad(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor"), *result;
    tw_shape shape = input->spec.shape;
    tw_items pairs = tw_fields_items(&call->args, "padding");
    if (pairs.count > (size_t)shape.rank)
        return tw_refuse(call, "padding has %zu pairs, but the tensor's rank is %" PRId64,
                         pairs.count, shape.rank);

    tw_pad_params params = {0};
    TW_TRY(tw_call_scalar(call, tw_fields_get(&call->args, "value"), input->spec.dtype,
                          &params.value));
    bool pads_front = false;
    for (size_t i = 0; i < pairs.count; i++) {
        size_t axis = (size_t)shape.rank - pairs.count + i;
        params.before[axis] = pairs.items[i].list.items[0].integer;
        params.after[axis] = pairs.items[i].list.items[1].integer;
        shape.dims[axis] += params.before[axis] + params.after[axis];
        pads_front |= params.before[axis] > 0;
    }
    if (tw_shape_equal(&shape, &input->spec.shape))
        return return_unmoved(call, input);
    if (pads_front && input->spec.layout == TW_TILED)
        TW_TRY(tw_call_warn(call, "a card pads tiles only at the end of a dimension, and would "
                                  "refuse this; use ROW_MAJOR_LAYOUT"));
    tw_view view;
    TW_TRY(create_like(call, input, &shape, &result));
    TW_TRY(tw_call_view(call, input, &view));
    TW_TRY(tw_call_compute(call, &tw_op_pad, &(tw_op_args){&params, &view, 1}, result));
    return tw_call_return(call, result);
}

/* Repeats one axis by broadcasting a new axis in front of it, and merging the two. */
static tw_status repeat_axis(tw_call *call, tw_view *view, int64_t axis, int64_t times)
{
    tw_shape shape = view->shape;
    if (shape.dims[axis] == 1) {
        shape.dims[axis] = times;
        *view = tw_view_broadcast(view, &shape);
        return TW_OK;
    }
    int64_t outer = 1;
    for (int64_t i = 0; i < axis; i++)
        outer *= shape.dims[i];
    int64_t inner = tw_shape_count(&shape) / outer;
    TW_TRY(tw_call_reshape_view(call, view, &TW_SHAPE(outer, 1, inner)));
    *view = tw_view_broadcast(view, &TW_SHAPE(outer, times, inner));
    shape.dims[axis] *= times;
    return tw_call_reshape_view(call, view, &shape);
}

static tw_status repeat(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor"), *result;
    tw_shape times;
    TW_TRY(tw_fields_shape(&call->args, "repeat_dims", &times, call->err));
    int64_t rank = tw_max(times.rank, input->spec.shape.rank);
    times = tw_shape_with_rank(&times, rank);
    tw_shape source = tw_shape_with_rank(&input->spec.shape, rank), shape = source;
    for (int64_t axis = 0; axis < rank; axis++)
        if (__builtin_mul_overflow(source.dims[axis], times.dims[axis], &shape.dims[axis]))
            shape.dims[axis] = INT64_MAX;
    if (tw_shape_equal(&shape, &input->spec.shape))
        return return_unmoved(call, input);

    TW_TRY(create_like(call, input, &shape, &result));
    if (tw_shape_count(&shape) > 0) {
        tw_view view;
        TW_TRY(tw_call_view(call, input, &view));
        view = tw_view_broadcast(&view, &source);
        for (int64_t axis = rank - 1; axis >= 0; axis--)
            if (times.dims[axis] > 1)
                TW_TRY(repeat_axis(call, &view, axis, times.dims[axis]));
        TW_TRY(tw_call_copy(call, &view, result));
    }
    return tw_call_return(call, result);
}

static tw_status expand(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor");
    tw_shape shape;
    TW_TRY(tw_fields_ints(&call->args, "output_shape", &shape, call->err));
    bool fits = shape.rank >= input->spec.shape.rank;
    for (int64_t back = -shape.rank; back < 0; back++) {
        int64_t size = tw_shape_back(&input->spec.shape, back),
                *dim = &shape.dims[shape.rank + back];
        *dim = *dim == -1 ? size : *dim;
        fits &= size == 1 || size == *dim;
    }
    if (!fits)
        return tw_refuse(call, "Only size 1 dimensions can be expanded: %s cannot become %s",
                         tw_shape_text(&input->spec.shape).text, tw_shape_text(&shape).text);
    TW_TRY(tw_shape_check(&shape, call->err));
    if (tw_shape_equal(&shape, &input->spec.shape))
        return return_unmoved(call, input);
    tw_view view;
    TW_TRY(tw_call_view(call, input, &view));
    view = tw_view_broadcast(&view, &shape);
    return return_copy(call, input, &view);
}

const tw_ttnn_op tw_movement_ops[] = {
    {"concat",
     "Tensor[] tensors, int dim=0, *, Unsupported output_tensor=None, "
     "MemoryConfig? memory_config=None, size groups=1",
     concat},
    {"expand", "Tensor input_tensor, int[] output_shape, *, MemoryConfig? memory_config=None",
     expand},
    {"pad",
     "AnyTensor input_tensor, Pair[] padding, float value, *, bool use_multicore=True, "
     "MemoryConfig? memory_config=None",
     pad},
    {"repeat", "Tensor input_tensor, int[] repeat_dims, *, MemoryConfig? memory_config=None",
     repeat},
    {"slice",
     "AnyTensor input_tensor, int[] slice_start, int[] slice_end, int[]? slice_step=None, *, "
     "MemoryConfig? memory_config=None, Tensor? output_tensor=None, Unsupported pad_value=None",
     slice},
    {0},
};
