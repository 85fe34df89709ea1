/* Affine quantization to int32, for a whole tensor or for each index of one axis. */
#include "tensor/axes.h"
#include "ttnn/formulas.h"
#include "ttnn/operands.h"

/* The parameters after the input are scales and zero points in turn. */
enum {
    MOST_SETTINGS = 4
};

typedef struct quantization {
    const char *formula;
    bool reads_floats, gives_floats;
} quantization;

/* A tensor of scales or zero points, in a shape that broadcasts against the input. */
static tw_status read_setting(tw_call *call, const char *name, bool is_scale, tw_view *out_view)
{
    const tw_shape *given = &tw_fields_tensor(&call->args, name)->spec.shape,
                   *input = &tw_first_operand(call)->spec.shape;
    TW_TRY(tw_need_operand_dtype(call, name, is_scale ? TW_TAKES_PLAIN_FLOATS : TW_TAKES_INT32));
    const quantization *row = call->op->variant;
    bool may_mix = !row->reads_floats && !row->gives_floats;
    if (!tw_fields_has(&call->args, "axis") || (may_mix && tw_shape_count(given) == 1)) {
        TW_NEED(call, tw_shape_count(given) == 1,
                "Per-tensor quantization only takes scalar-tensor %s, but %s is %s; pass axis=",
                is_scale ? "scales" : "zero-points", name, tw_shape_text(given).text);
        return tw_operand_view(call, name, &(tw_shape){0}, out_view);
    }
    int64_t axis;
    TW_TRY(tw_axis_of(tw_fields_int(&call->args, "axis"), input->rank, &axis, call->err));
    TW_NEED(call, input->rank > 0 && tw_shape_equal(given, &TW_SHAPE(input->dims[axis])),
            "Per-channel quantization expects 1D tensors with a value for each index of the "
            "axis, but %s is %s and input_tensor is %s",
            name, tw_shape_text(given).text, tw_shape_text(input).text);
    tw_shape along = tw_shape_reduced(input, ~(1 << axis), true);
    return tw_operand_view(call, name, &along, out_view);
}

static tw_status read_dtype(tw_call *call, const quantization *row, tw_dtype *out_dtype)
{
    const tw_tensor *output = tw_fields_tensor(&call->args, "output_tensor");
    tw_dtype usual = row->gives_floats ? TW_BFLOAT16 : TW_INT32;
    tw_dtype dtype = tw_fields_dtype(&call->args, "dtype", output ? output->spec.dtype : usual);
    TW_NEED(call, dtype == usual || (row->gives_floats && dtype == TW_FLOAT32),
            "it only supports %s outputs for now, not %s", row->gives_floats ? "bf16/f32" : "int32",
            tw_dtype_name(dtype));
    *out_dtype = dtype;
    return TW_OK;
}

static tw_status run_quantization(tw_call *call)
{
    const quantization *row = call->op->variant;
    const tw_schema *schema = call->args.schema;
    tw_tensor *input = tw_first_operand(call), *result;
    TW_TRY(row->reads_floats ? tw_call_need_floats(call, input, "input_tensor")
                             : tw_need_operand_dtype(call, "input_tensor", TW_TAKES_INT32));
    TW_TRY(tw_call_need_tiles(call, input, "input_tensor"));
    tw_spec like = input->spec;
    TW_TRY(read_dtype(call, row, &like.dtype));

    tw_view views[MOST_SETTINGS];
    tw_binding settings[MOST_SETTINGS + 1] = {0};
    int count = 0;
    for (size_t i = 1; i < schema->positional_count; i++) {
        const char *name = schema->params[i].name;
        tw_arg_kind kind = tw_fields_at(&call->args, i)->kind;
        bool is_scale = i % 2;
        TW_NEED(call, is_scale || kind != TW_ARG_FLOAT, "%s must be an int or a tensor", name);
        if (kind != TW_ARG_TENSOR)
            continue;
        TW_TRY(read_setting(call, name, is_scale, &views[count]));
        settings[count] = (tw_binding){name, .view = &views[count]};
        count++;
    }
    bool may_mix = !row->reads_floats && !row->gives_floats;
    TW_NEED(call, may_mix || count == 2 || !tw_fields_has(&call->args, "axis"),
            "Per-channel quantization expects 1D scale and zero-point tensors, not numbers");

    /* With numbers it is one program for every shape. */
    tw_spec key = input->spec;
    key.shape = TW_SHAPE(like.dtype);
    if (count == 0)
        TW_TRY(tw_call_cache_program(call,
                                     tw_digest_add_spec(tw_digest_of_text(call->op->name), &key)));
    tw_formula formula = {row->formula, settings};
    TW_TRY(tw_formula_result(call, formula, &like, "output_tensor", &result));
    if (count > 0)
        TW_TRY(tw_formula_charge_steps(call, formula, result));
    return tw_call_return(call, result);
}

#define OPTIONS "*, int? axis=None, DataType? dtype=None, " TW_OUTPUT_OPTIONS
#define ONE_SCALE "Tensor input_tensor, TensorOrScalar scale, TensorOrScalar zero_point, " OPTIONS
/* The bounds are the floats that int32 holds. */
#define ROUNDED(value, zero_point)                                                                 \
    "clamp(round(" value ") + " zero_point ", -2147483648, 2147483520)"

const tw_ttnn_op tw_quantization_ops[] = {
    {"dequantize", ONE_SCALE, run_quantization,
     &(const quantization){"(input_tensor - zero_point) * scale", .gives_floats = true},
     "(input_tensor - zero_point) * scale, as floats."},
    {"quantize", ONE_SCALE, run_quantization,
     &(const quantization){ROUNDED("input_tensor / scale", "zero_point"), .reads_floats = true},
     "round(input_tensor / scale) + zero_point, as int32."},
    {"requantize",
     "Tensor input_tensor, TensorOrScalar in_scale, TensorOrScalar in_zero_point, "
     "TensorOrScalar out_scale, TensorOrScalar out_zero_point, " OPTIONS,
     run_quantization,
     &(const quantization){
         ROUNDED("(input_tensor - in_zero_point) * in_scale / out_scale", "out_zero_point")},
     "Dequantizes with the first scale and zero point, and quantizes with the second."},
    {0},
};
