/* Ops that make a tensor from nothing but numbers. */
#include <inttypes.h>
#include <math.h>

#include "base/numbers.h"
#include "tensor/block.h"
#include "ttnn/core/core.h"

/* The tensor whose spec gives the defaults, if there is one. */
static tw_tensor *model_of(const tw_call *call)
{
    return tw_fields_tensor(&call->args, "tensor");
}

static tw_status read_spec(tw_call *call, tw_spec *out_spec)
{
    const tw_tensor *model = model_of(call);
    const tw_tensor *given = tw_fields_tensor(&call->args, "optional_tensor");
    *out_spec = given ? given->spec : model ? model->spec : (tw_spec){.dtype = TW_BFLOAT16};
    if (model && !model->buffer->device && !given)
        out_spec->memory = tw_dram;
    if (tw_fields_has(&call->args, "shape"))
        TW_TRY(tw_fields_shape(&call->args, "shape", &out_spec->shape, call->err));
    else if (model)
        out_spec->shape = model->spec.shape;
    return tw_core_read_format(call, &call->args, out_spec);
}

static tw_status create(tw_call *call, tw_tensor **out_tensor)
{
    tw_spec spec;
    TW_TRY(read_spec(call, &spec));
    if (call->device && tw_memory_has_shard_spec(&spec.memory)) {
        TW_TRY(tw_spec_check(&spec, call->err));
        TW_TRY(tw_core_only_warn(call, tw_core_check_shards(call, &spec)));
    }
    return tw_call_output(call, "optional_tensor", &spec, out_tensor);
}

static tw_status fill_view(tw_call *call, const tw_arg *number, const tw_view *view)
{
    bool is_float = tw_dtype_is_float(view->dtype);
    tw_arg whole =
        is_float || number->kind != TW_ARG_FLOAT ? *number : TW_FLOAT(trunc(number->real));
    tw_scalar value;
    TW_TRY(tw_call_scalar(call, &whole, view->dtype, &value));
    tw_elementwise_params params = {.expr.on_ints = !is_float, .dtype = view->dtype};
    tw_expr_apply(&params.expr, TW_FN_IDENTITY, tw_expr_constant(&params.expr, value), 0, 0);
    return tw_call_run(call, &tw_op_elementwise, &(tw_op_args){.params = &params}, view);
}

/* New tensors are all zeros, and take no host memory until they are used. */
static tw_status fill(tw_call *call, const tw_arg *number, tw_tensor *tensor)
{
    double value = tw_arg_number(number);
    if (value != 0 || signbit(value) || tw_fields_has(&call->args, "optional_tensor")) {
        tw_view view;
        TW_TRY(tw_call_view(call, tensor, &view));
        TW_TRY(fill_view(call, number, &view));
    }
    return tw_call_return(call, tensor);
}

/* The row's own constant, or else the argument. */
static tw_arg fill_value(const tw_call *call)
{
    const int *constant = call->op->variant;
    return constant ? TW_INT(*constant) : *tw_fields_get(&call->args, "fill_value");
}

static tw_status full(tw_call *call)
{
    tw_tensor *tensor;
    tw_arg value = fill_value(call);
    TW_TRY(create(call, &tensor));
    return fill(call, &value, tensor);
}

/* For tiles of floats upstream runs ttnn.fill; it writes everything else from the host. */
static tw_status full_like(tw_call *call)
{
    tw_tensor *tensor;
    tw_arg value = fill_value(call);
    TW_TRY(create(call, &tensor));
    const tw_spec *spec = &tensor->spec;
    if (model_of(call)->buffer->device && model_of(call)->spec.layout == TW_TILED &&
        spec->layout == TW_TILED && tw_dtype_is_float(spec->dtype))
        TW_TRY(tw_call_stream(call, 1, spec->dtype, tensor));
    return fill(call, &value, tensor);
}

static tw_status empty_like(tw_call *call)
{
    tw_spec spec = {.shape = model_of(call)->spec.shape};
    TW_TRY(tw_core_read_format(call, &call->args, &spec));
    tw_tensor *tensor;
    TW_TRY(tw_call_create(call, &spec, &tensor));
    return tw_call_return(call, tensor);
}

static tw_status need_interleaved(tw_call *call, const tw_spec *spec)
{
    if (!tw_memory_is_sharded(&spec->memory))
        return TW_OK;
    return tw_refuse(call, "Not currently supporting sharding; use ttnn.full");
}

static tw_status moreh_full(tw_call *call)
{
    tw_spec spec;
    TW_TRY(read_spec(call, &spec));
    TW_TRY(need_interleaved(call, &spec));
    if (tw_fields_has(&call->args, "shape")) {
        if (spec.shape.rank < 2 || tw_shape_count(&spec.shape) == 0)
            return tw_refuse(call,
                             "Shape size must be greater than 1, and each dimension greater "
                             "than 0; use ttnn.full for %s",
                             tw_shape_text(&spec.shape).text);
    } else {
        TW_TRY(need_interleaved(call, &model_of(call)->spec));
        TW_TRY(tw_core_check_conversion(call, &model_of(call)->spec, spec.dtype));
        if (spec.layout != TW_TILED)
            return tw_refuse(call, "Not currently supporting row major layout; use ttnn.full_like");
    }
    tw_tensor *tensor;
    TW_TRY(tw_call_create(call, &spec, &tensor));
    TW_TRY(tw_call_stream(call, 0, spec.dtype, tensor));
    return fill(call, tw_fields_get(&call->args, "fill_value"), tensor);
}

static tw_status fill_rm(tw_call *call)
{
    const tw_fields *args = &call->args;
    const tw_spec *any = &tw_fields_tensor(args, "any")->spec;
    tw_spec spec = {any->dtype,
                    TW_SHAPE(tw_fields_int(args, "N"), tw_fields_int(args, "C"),
                             tw_fields_int(args, "H"), tw_fields_int(args, "W")),
                    .memory = tw_fields_memory(args, "memory_config", &any->memory)};
    TW_TRY(tw_shape_check(&spec.shape, call->err));
    int64_t height = tw_fields_int(args, "hOnes"), width = tw_fields_int(args, "wOnes");
    if (tw_shape_count(&spec.shape) == 0 || height > spec.shape.dims[2] ||
        width > spec.shape.dims[3])
        return tw_refuse(call, "All dimensions must be positive, and hOnes and wOnes within them");
    if (any->dtype != TW_BFLOAT16)
        return tw_refuse(call, "Input tensor dtype must be BFLOAT16, not %s",
                         tw_dtype_name(any->dtype));
    TW_TRY(need_interleaved(call, any));
    TW_TRY(need_interleaved(call, &spec));

    tw_tensor *tensor;
    tw_view view;
    TW_TRY(tw_call_create(call, &spec, &tensor));
    TW_TRY(tw_call_stream(call, 0, spec.dtype, tensor));
    TW_TRY(tw_call_view(call, tensor, &view));
    TW_TRY(fill_view(call, &TW_FLOAT(tw_fields_number(args, "val_lo", 0)), &view));
    view.shape.dims[2] = height;
    view.shape.dims[3] = width;
    TW_TRY(fill_view(call, &TW_FLOAT(tw_fields_number(args, "val_hi", 1)), &view));
    return tw_call_return(call, tensor);
}

static void write_sequence(const tw_view *view, int64_t start, int64_t step)
{
    int64_t values[TW_BLOCK_VALUES], count = view->shape.dims[0];
    for (int64_t done = 0; done < count; done += TW_BLOCK_VALUES) {
        tw_block block = {done, 1, 0, tw_min(TW_BLOCK_VALUES, count - done), 1};
        for (int64_t i = 0; i < block.columns; i++)
            values[i] = start + (done + i) * step;
        tw_block_write(view, &block, TW_INTS, values);
    }
}

static tw_status arange(tw_call *call)
{
    const tw_fields *args = &call->args;
    int64_t start = tw_fields_int(args, "start"), end = tw_fields_int(args, "end");
    int64_t step = tw_fields_has(args, "step") ? tw_fields_int(args, "step") : 1;
    if (fmax(fmax(fabs((double)start), fabs((double)end)), fabs((double)step)) > 0x1p60)
        return tw_refuse(call, "start, end and step are limited to 2^60");
    if (step == 0)
        return tw_refuse(call, "Step must be nonzero");
    if (step > 0 ? start > end : start < end)
        return tw_refuse(call, "Invalid range: Step direction does not match range bounds");
    tw_spec spec = {
        .shape = TW_SHAPE(step > 0 ? tw_div_up(end - start, step) : tw_div_up(start - end, -step))};
    TW_TRY(tw_core_read_format(call, args, &spec));
    if (tw_dtype_is_block(spec.dtype) || spec.dtype == TW_UINT8)
        return tw_refuse(call, "Unsupported dtype %s", tw_dtype_name(spec.dtype));
    int64_t last = start + (spec.shape.dims[0] - 1) * step;
    const tw_dtype_traits *traits = &tw_dtypes[spec.dtype];
    if (!tw_dtype_is_float(spec.dtype) && start != end &&
        (tw_min(start, last) < traits->min || tw_max(start, last) > traits->max))
        return tw_refuse(call, "a value from %" PRId64 " to %" PRId64 " does not fit %s", start,
                         end, traits->name);

    tw_tensor *tensor;
    tw_view view;
    TW_TRY(tw_call_create(call, &spec, &tensor));
    TW_TRY(tw_call_view(call, tensor, &view));
    if (!call->is_dry)
        write_sequence(&view, start, step);
    return tw_call_return(call, tensor);
}

static const int zero = 0, one = 1;

#define FORMAT "DataType? dtype=None, Layout? layout=None, "
#define MEMORY "MemoryConfig? memory_config=None"
#define PLACEMENT FORMAT "Device? device=None, " MEMORY
#define OUTPUT ", Tensor? optional_tensor=None"
#define RANGE_OPTIONS                                                                              \
    "*, DataType dtype=bfloat16, Device? device=None, " MEMORY ", Layout layout=ROW_MAJOR"
#define CORNER "size N, size C, size H, size W, size hOnes, size wOnes, Tensor any, "

const tw_ttnn_op tw_creation_ops[] = {
    {"empty",
     "int[] shape, DataType dtype=bfloat16, Layout layout=ROW_MAJOR, Device device, " MEMORY, full,
     &zero, "A tensor that is yet to be written. It holds zeros here, and anything on a card.",
     .tracing = TW_NOT_TRACED},
    {"empty_like",
     "AnyTensor tensor, *, DataType dtype=bfloat16, Layout layout=ROW_MAJOR, "
     "Device? device=None, " MEMORY,
     empty_like, .doc = "Like empty, with the shape of a tensor but not its format or memory.",
     .tracing = TW_NOT_TRACED},
    {"zeros", "int[] shape, " PLACEMENT, full, &zero, "A tensor of zeros.",
     .tracing = TW_USES_HOST},
    {"ones", "int[] shape, " PLACEMENT, full, &one, "A tensor of ones.", .tracing = TW_USES_HOST},
    {"full", "int[] shape, float fill_value, " PLACEMENT OUTPUT, full,
     .doc = "A tensor of one value. An integer format drops its fraction.",
     .tracing = TW_USES_HOST},
    {"zeros_like", "AnyTensor tensor, " PLACEMENT OUTPUT, full_like, &zero,
     "Zeros, in the shape, format and memory of a tensor."},
    {"ones_like", "AnyTensor tensor, " PLACEMENT OUTPUT, full_like, &one,
     "Ones, in the shape, format and memory of a tensor."},
    {"full_like", "AnyTensor tensor, float fill_value, " PLACEMENT OUTPUT, full_like,
     .doc = "One value, in the shape, format and memory of a tensor."},
    {"moreh_full", "int[] shape, float fill_value, Tensor tensor|any, *, " FORMAT MEMORY,
     moreh_full, .doc = "Like full, with the defaults of a tensor."},
    {"moreh_full_like", "Tensor tensor|input, float fill_value, *, " FORMAT MEMORY, moreh_full,
     .doc = "Like full_like, for interleaved tiles."},
    {"fill_rm", CORNER "float val_hi, float val_lo, *, " MEMORY, fill_rm,
     .doc = "Rows of val_lo, with val_hi in the top left hOnes by wOnes of each matrix."},
    {"fill_ones_rm", CORNER "*, " MEMORY, fill_rm,
     .doc = "Rows of zeros, with ones in the top left hOnes by wOnes of each matrix."},
    {"arange", "int start, int end, int step=1, " RANGE_OPTIONS, arange,
     .doc = "The integers from start up to, but not including, end.", .tracing = TW_USES_HOST},
    {"arange", "int end, " RANGE_OPTIONS, arange, .doc = "The same, from zero.",
     .tracing = TW_USES_HOST},
    {0},
};
