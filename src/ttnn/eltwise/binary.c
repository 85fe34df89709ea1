/* Functions of two operands, which broadcast. The result follows the left tensor. */
#include <inttypes.h>
#include <strings.h>

#include "base/numbers.h"
#include "ttnn/eltwise/rows.h"

/* With a scalar operand, both are the one tensor's. */
typedef struct operands {
    const tw_spec *a, *b;
} operands;

static operands operands_of(const tw_call *call)
{
    const tw_arg *a = tw_fields_at(&call->args, 0), *b = tw_fields_at(&call->args, 1);
    a = a->kind == TW_ARG_TENSOR ? a : b;
    b = b->kind == TW_ARG_TENSOR ? b : a;
    return (operands){&a->tensor->spec, &b->tensor->spec};
}

/* Whether `spec` has one row (-2) or column (-1), and `other` several. */
static bool stretches(const tw_spec *spec, const tw_spec *other, int64_t back)
{
    return tw_shape_back(&spec->shape, back) == 1 && tw_shape_back(&other->shape, back) > 1;
}

static bool stretches_blocks(const tw_spec *spec, const tw_spec *other)
{
    return tw_dtype_is_block(spec->dtype) &&
           (stretches(spec, other, -1) || stretches(spec, other, -2));
}

/* Upstream's older kernels, which it takes on request and for some uses of block floats. */
static bool is_legacy(const tw_call *call, operands in)
{
    if (tw_fields_has(&call->args, "use_legacy"))
        return tw_fields_flag(&call->args, "use_legacy");
    if (in.a->shape.rank > 4 || in.b->shape.rank > 4)
        return false;
    return (tw_dtype_is_block(in.a->dtype) && tw_memory_is_sharded(&in.a->memory)) ||
           (tw_dtype_is_block(in.b->dtype) && tw_memory_is_sharded(&in.b->memory)) ||
           stretches_blocks(in.a, in.b) || stretches_blocks(in.b, in.a);
}

static tw_dtype result_dtype(const tw_call *call, const tw_formula_row *row, operands in,
                             tw_dtype dtype)
{
    dtype = tw_fields_dtype(&call->args, "dtype", dtype);
    bool converts = row->takes_blocks
                        ? stretches_blocks(in.a, in.b) || stretches_blocks(in.b, in.a)
                        : tw_dtype_is_block(in.a->dtype) || tw_dtype_is_block(in.b->dtype);
    return converts && !tw_dtype_is_block(dtype) && !is_legacy(call, in) ? TW_BFLOAT16 : dtype;
}

static bool has_same_shards(const tw_memory_config *a, const tw_memory_config *b)
{
    tw_memory_config moved = *b;
    moved.buffer = a->buffer;
    return tw_memory_is_sharded(a) && tw_memory_equal(a, &moved);
}

static int64_t scale_shard(int64_t size, int64_t from, int64_t to)
{
    return from == to || from == 0
               ? size
               : tw_max((int64_t)((double)size * (double)to / (double)from), TW_TILE_SIZE);
}

/* Shards that come from an operand grow as it is broadcast. */
static tw_status place(tw_call *call, operands in, tw_spec *spec)
{
    tw_memory_config *memory = &spec->memory;
    *memory = tw_fields_memory(&call->args, "memory_config", &in.a->memory);
    if (!tw_memory_is_sharded(memory))
        return TW_OK;
    bool is_b = has_same_shards(memory, &in.b->memory);
    if (tw_memory_has_shard_spec(memory) && !is_b && !has_same_shards(memory, &in.a->memory))
        return TW_OK;
    const tw_spec *source = is_b || !tw_memory_is_sharded(&in.a->memory) ? in.b : in.a;
    if (!tw_memory_is_sharded(&source->memory))
        return tw_refuse(call, "Sharded memory config specified but no shard spec available; give "
                               "memory_config one, or shard an operand");
    TW_TRY(tw_shape_check(&spec->shape, call->err));
    tw_memory_config asked = *memory;
    tw_matrix from = tw_spec_matrix(source), to = tw_spec_matrix(spec);
    *memory = source->memory;
    memory->layout = asked.layout;
    memory->buffer = asked.buffer;
    if (source->layout == spec->layout && (from.height != to.height || from.width != to.width)) {
        if (memory->is_nd_only)
            return TW_OK; /* more of the same shards */
        memory->nd_shard = (tw_shape){0};
        memory->nd_on_grid = false;
        memory->shard_height = scale_shard(memory->shard_height, from.height, to.height);
        memory->shard_width = scale_shard(memory->shard_width, from.width, to.width);
    }
    return TW_OK;
}

static tw_status charge_tiled_copy(tw_call *call, const tw_spec *spec)
{
    if (spec->layout == TW_TILED)
        return TW_OK;
    tw_spec tiled = *spec;
    tw_tensor *copy;
    tiled.layout = TW_TILED;
    if (tw_memory_is_sharded(&spec->memory) && spec->memory.layout != TW_HEIGHT_SHARDED)
        return tw_refuse(call,
                         "the op converts %s to tiles, which takes row-major shards only if they "
                         "are HEIGHT_SHARDED; interleave it first",
                         tw_spec_text(spec).text);
    if (spec->memory.shard_height % TW_TILE_SIZE || spec->memory.shard_width % TW_TILE_SIZE)
        return tw_refuse(call,
                         "Physical shard shape (%" PRId64 ", %" PRId64 ") must be tile {32, 32} "
                         "sized, since the op converts %s to tiles; interleave it first",
                         (int64_t)spec->memory.shard_height, (int64_t)spec->memory.shard_width,
                         tw_spec_text(spec).text);
    return tw_call_create(call, &tiled, &copy);
}

/* Upstream converts row-major operands to tiles, and the result back if all were row-major. */
static tw_status choose_layout(tw_call *call, const tw_formula_row *row, const tw_eltwise *eltwise,
                               tw_layout *out_layout)
{
    bool needs_tiles = row->has_unary_steps || is_legacy(call, operands_of(call));
    *out_layout = TW_ROW_MAJOR;
    for (int i = 0; i < eltwise->expr.input_count; i++) {
        const tw_tensor *input = eltwise->inputs[i];
        if (needs_tiles)
            TW_TRY(tw_call_need_tiles(call, input, "operand"));
        if (input->spec.layout == TW_TILED)
            *out_layout = TW_TILED;
        TW_TRY(charge_tiled_copy(call, &input->spec));
    }
    if (*out_layout == TW_ROW_MAJOR && tw_row_given_output(call, row))
        return tw_refuse(call, "Optional output tensor with Row Major input is not supported right "
                               "now for Elementwise operations; convert the operands to tiles");
    return TW_OK;
}

static tw_status check_legacy_shards(tw_call *call, operands in)
{
    if (!tw_memory_is_sharded(&in.a->memory) || !tw_memory_is_sharded(&in.b->memory) ||
        !tw_shape_equal(&in.a->shape, &in.b->shape) || !is_legacy(call, in) ||
        has_same_shards(&in.a->memory, &in.b->memory))
        return TW_OK;
    return tw_refuse(
        call,
        "Input tensor A and input tensor B must have the same shard spec for block floats and "
        "use_legacy=True; move one with ttnn.to_memory_config");
}

static tw_status bind(tw_call *call, tw_eltwise *eltwise, size_t index, int *out_operand)
{
    const tw_arg *arg = tw_fields_at(&call->args, index);
    if (arg->kind == TW_ARG_INT && eltwise->expr.on_ints &&
        (float)arg->integer != (double)arg->integer)
        TW_TRY(tw_call_warn(
            call, "a card would round the scalar %" PRId64 " to float32; pass it as a tensor",
            arg->integer));
    TW_TRY(tw_eltwise_operand(call, eltwise, arg, out_operand));
    return tw_eltwise_activate_all(
        call, eltwise, index ? "input_tensor_b_activations" : "input_tensor_a_activations",
        out_operand);
}

tw_status tw_run_binary(tw_call *call, const tw_formula_row *row, tw_dtype dtype)
{
    operands in = operands_of(call);
    bool mixes_kinds = !tw_dtype_is_float(dtype) && tw_dtype_is_float(in.b->dtype);
    tw_eltwise eltwise = tw_eltwise_begin(mixes_kinds ? in.b->dtype : dtype);
    eltwise.converts_ints = dtype != in.a->dtype;
    eltwise.rounds_scalars = row->compares;
    int a, b = 0, last;
    TW_TRY(bind(call, &eltwise, 0, &a));
    if (call->args.schema->positional_count > 1)
        TW_TRY(bind(call, &eltwise, 1, &b));
    TW_TRY(tw_eltwise_formula(call, &eltwise, row->formula, TW_NAMES({"a", a}, {"b", b}), &last));
    eltwise.rounds_scalars = false;
    int own_steps = eltwise.expr.step_count;
    TW_TRY(tw_eltwise_activate_all(call, &eltwise, "activations", &last));

    tw_spec spec = {result_dtype(call, row, in, dtype), in.a->shape};
    const tw_tensor *given = tw_row_given_output(call, row);
    tw_status status = tw_eltwise_broadcast(call, &eltwise, &spec.shape);
    if (status != TW_OK && given)
        tw_error_prepend(call->err,
                         "Shape of Output tensor %s provided does not match the broadcasted output "
                         "shape because there is none: ",
                         tw_shape_text(&given->spec.shape).text);
    TW_TRY(status);
    TW_TRY(check_legacy_shards(call, in));
    TW_TRY(choose_layout(call, row, &eltwise, &spec.layout));
    if (given)
        spec.memory = given->spec.memory;
    else
        TW_TRY(place(call, in, &spec));
    TW_TRY(charge_tiled_copy(call, &spec));
    if (row->card_ignores_dtype && !given && tw_fields_dtype(&call->args, "dtype", dtype) != dtype)
        TW_TRY(tw_call_warn(call, "a card ignores dtype here and gives %s; use ttnn.typecast",
                            tw_dtype_name(dtype)));

    /* One program serves all shapes that broadcast alike within a tile. */
    int64_t kind = stretches(in.a, in.b, -1) + 2 * stretches(in.a, in.b, -2) +
                   4 * stretches(in.b, in.a, -1) + 8 * stretches(in.b, in.a, -2);
    tw_tensor *result;
    TW_TRY(tw_row_cache_program(call, &eltwise, &spec, kind, eltwise.expr.step_count > own_steps));
    TW_TRY(tw_row_compute(call, row, &eltwise, NULL, &spec, &result));
    return tw_call_return(call, result);
}

static bool has_scalar(const tw_call *call)
{
    return tw_fields_at(&call->args, 1)->kind != TW_ARG_TENSOR;
}

static tw_status run(tw_call *call)
{
    const tw_formula_row *row = call->op->variant;
    tw_dtype dtype = operands_of(call).a->dtype;
    if (!row->scalar_is_unary || !has_scalar(call))
        return tw_run_binary(call, row, dtype);
    size_t activations = tw_fields_items(&call->args, "activations").count +
                         tw_fields_items(&call->args, "input_tensor_a_activations").count +
                         tw_fields_items(&call->args, "input_tensor_b_activations").count;
    if (activations == 0 && tw_fields_dtype(&call->args, "dtype", dtype) == dtype)
        return tw_run_unary(call, row, dtype);
    TW_TRY(tw_call_warn(call, "with a scalar operand a card ignores activations and dtype; call "
                              "them as ops of their own"));
    return tw_run_binary(call, row, dtype);
}

static tw_status power(tw_call *call)
{
    if (has_scalar(call) && tw_arg_number(tw_fields_at(&call->args, 1)) < 0)
        return tw_refuse(call, "works for positive exponents only; take ttnn.reciprocal of the "
                               "positive power, or pass the exponent as a tensor");
    return run(call);
}

/* Integers give a float32 quotient, unless it is rounded. */
static tw_status divide(tw_call *call)
{
    static const char *const formulas[] = {"a / b", "trunc_div(a, b)", "floor_div(a, b)"};
    tw_formula_row row = *(const tw_formula_row *)call->op->variant;
    TW_TRY(tw_choose_rounding(call, formulas, &row));
    tw_dtype dtype = operands_of(call).a->dtype;
    bool rounds = tw_fields_has(&call->args, "round_mode");
    if (rounds || tw_fields_flag(&call->args, "accurate_mode")) {
        if (tw_fields_has(&call->args, "use_legacy") && !tw_fields_flag(&call->args, "use_legacy"))
            return tw_refuse(call, "round_mode, accurate_mode are not valid when passing "
                                   "use_legacy=False; leave it out");
        row.temporaries = dtype == TW_FLOAT32 || has_scalar(call) ? 1 : 8;
    }
    if (!tw_dtype_is_float(dtype) && (has_scalar(call) || !(row.int_formats >> dtype & 1)))
        TW_TRY(tw_call_warn(call, "a card divides integers only in ttnn.div of two int32 tensors, "
                                  "and would give wrong values here"));
    row.int_formats = TW_ON_INTS;
    return tw_run_binary(call, &row, tw_dtype_is_float(dtype) || rounds ? dtype : TW_FLOAT32);
}

/* clang-format off */
const char *const tw_binary_op_types[] = {
    "ADD", "SUB", "MUL", "GT", "LT", "LE", "GE", "EQ", "NE", "SQUARED_DIFFERENCE", "BIAS_GELU",
    "LOGADDEXP", "LOGICAL_AND", "LOGICAL_OR", "LOGICAL_XOR", "LDEXP", "LOGADDEXP2", "DIV", "RSUB",
    "POWER", "BITWISE_XOR", "BITWISE_AND", "BITWISE_OR", "LEFT_SHIFT", "RIGHT_SHIFT",
    "LOGICAL_RIGHT_SHIFT", "QUANT", "REQUANT", "DEQUANT", "MAXIMUM", "MINIMUM", "GCD", "LCM",
    "ADDALPHA", "SUBALPHA", "XLOGY", "HYPOT", NULL,
};
/* clang-format on */

/* The op that a BinaryOpType names. */
static const tw_ttnn_op *find_typed_op(const char *type)
{
    static const char *const renamed[][2] = {{"POWER", "pow"},
                                             {"DIV", "divide"},
                                             {"LEFT_SHIFT", "bitwise_left_shift"},
                                             {"RIGHT_SHIFT", "bitwise_right_shift"},
                                             {"ADDALPHA", ""},
                                             {"SUBALPHA", ""}};
    for (size_t i = 0; i < TW_COUNT_OF(renamed); i++)
        if (strcasecmp(renamed[i][0], type) == 0)
            type = renamed[i][1];
    const tw_ttnn_op *op = tw_binary_ops;
    while (op->name && strcasecmp(op->name, type) != 0)
        op++;
    return op->name ? op : NULL;
}

static tw_status run_typed(tw_call *call)
{
    const char *type = tw_binary_op_types[tw_fields_enum(&call->args, "binary_op_type", 0)];
    const tw_ttnn_op *op = find_typed_op(type);
    if (!op)
        return tw_refuse(call, "%s needs more than two operands; call its own op", type);
    tw_formula_row row = *(const tw_formula_row *)op->variant;
    row.has_unary_steps = true;
    return tw_run_binary(call, &row, operands_of(call).a->dtype);
}

#define TENSORS "Tensor input_tensor_a, Tensor input_tensor_b, "
#define OPERANDS(aliases) "Tensor input_tensor_a, TensorOrScalar input_tensor_b" aliases ", *, "
#define ACTIVATIONS                                                                                \
    "Activation[]? activations=None, Activation[]? input_tensor_a_activations=None, "              \
    "Activation[]? input_tensor_b_activations=None, bool? use_legacy=None"
#define OPTIONS "DataType? dtype=None, " TW_OUTPUT_OPTIONS ", " ACTIVATIONS
#define APPROXIMATE "bool fast_and_approximate_mode=False, "

#define PLAIN OPERANDS("") OPTIONS
#define OR_INPUT_B OPERANDS("|input_b") OPTIONS
#define BITWISE OPERANDS("|input_b") TW_OUTPUT_OPTIONS ", " ACTIVATIONS
#define COMPOSITE TENSORS "*, " TW_MEMORY_OPTION
#define WITH_ALPHA TENSORS "float alpha=1.0, *, " TW_OUTPUT_OPTIONS
#define MODULO "Tensor input_tensor|input_a, TensorOrScalar scalar|input_b, *, " TW_MEMORY_OPTION
#define IN_PLACE(options) "Tensor input_a, TensorOrScalar input_b|value, *, " options ACTIVATIONS

#define BINARY(name, schema, ...) TW_FORMULA_ROW(name, schema, run, __VA_ARGS__)
/* Also the op whose name ends with an underscore, which overwrites its first operand. */
#define AND_IN_PLACE(name, schema, ...)                                                            \
    BINARY(name, schema, __VA_ARGS__), BINARY(name "_", IN_PLACE(""), __VA_ARGS__, .in_place = true)
#define QUOTIENT(name, schema, ...) TW_FORMULA_ROW(name, schema, divide, "a / b", __VA_ARGS__)

const tw_ttnn_op tw_binary_ops[] = {
    /* Arithmetic */
    AND_IN_PLACE("add", PLAIN, "a + b", TW_ON_INTS, .takes_blocks = true),
    AND_IN_PLACE("subtract", PLAIN, "a - b", TW_ON_INTS, .takes_blocks = true),
    AND_IN_PLACE("sub", PLAIN, "a - b", TW_ON_INTS, .takes_blocks = true),
    AND_IN_PLACE("multiply", OPERANDS("") APPROXIMATE OPTIONS, "a * b", TW_ON_INTS,
                 .takes_blocks = true),
    AND_IN_PLACE("mul", OPERANDS("") APPROXIMATE OPTIONS, "a * b", TW_ON_INTS,
                 .takes_blocks = true),
    AND_IN_PLACE("rsub", OR_INPUT_B, "b - a", TW_ON_INTS),
    BINARY("addalpha", WITH_ALPHA, "a + alpha * b", .takes_blocks = true),
    BINARY("subalpha", WITH_ALPHA, "a - alpha * b", .takes_blocks = true),
    AND_IN_PLACE("squared_difference", PLAIN, "square(a - b)", TW_ON_INT32 | TW_ON_UINT16),
    BINARY("maximum", OR_INPUT_B, "maximum(a, b)", TW_ON_32_BITS, .scalar_is_unary = true,
           .card_ignores_dtype = true),
    BINARY("minimum", OR_INPUT_B, "minimum(a, b)", TW_ON_32_BITS, .scalar_is_unary = true,
           .card_ignores_dtype = true),
    BINARY("deg2rad", "Tensor input_tensor, *, " TW_OUTPUT_OPTIONS, "a * 0.0174532925",
           .takes_blocks = true),
    BINARY("rad2deg", "Tensor input_tensor, *, " TW_OUTPUT_OPTIONS, "a * 57.2957795",
           .takes_blocks = true),

    /* Division */
    QUOTIENT("divide", OPERANDS("|value") APPROXIMATE OPTIONS, 0),
    QUOTIENT("divide_", IN_PLACE(APPROXIMATE), .in_place = true),
    QUOTIENT("div",
             OPERANDS("|value") APPROXIMATE
             "bool accurate_mode=False, str? round_mode=None, " OPTIONS,
             TW_ON_INT32),
    QUOTIENT("div_", IN_PLACE(APPROXIMATE), .in_place = true),
    BINARY("div_no_nan", OPERANDS("|value") TW_MEMORY_OPTION, "where(b == 0, 0, a / b)",
           .temporaries = 2, .has_unary_steps = true),
    BINARY("floor_div", OPERANDS("|value") TW_MEMORY_OPTION, "floor_div(a, b)", TW_ON_INT32,
           .temporaries = 9, .has_unary_steps = true),
    BINARY("fmod", MODULO, "fmod(a, b)", TW_ON_INT32, .temporaries = 8, .scalar_is_unary = true,
           .has_unary_steps = true),
    BINARY("remainder", MODULO, "remainder(a, b)", TW_ON_INT32, .temporaries = 8,
           .scalar_is_unary = true, .has_unary_steps = true),
    BINARY("gcd", TENSORS "*, " OPTIONS, "gcd(a, b)", TW_ON_INT32, .card_ignores_dtype = true),
    BINARY("lcm", TENSORS "*, " OPTIONS, "lcm(a, b)", TW_ON_INT32, .card_ignores_dtype = true),

    /* Powers, logarithms and angles */
    TW_FORMULA_ROW("pow", "Tensor input_tensor, TensorOrScalar exponent, *, " OPTIONS, power,
                   "pow(a, b)", .scalar_is_unary = true, .card_ignores_dtype = true),
    BINARY("pow", "float input|input_tensor, Tensor exponent, *, " OPTIONS, "pow(a, b)",
           .temporaries = 1, .card_ignores_dtype = true),
    AND_IN_PLACE("ldexp", PLAIN, "a * exp2(b)", 0),
    AND_IN_PLACE("logaddexp", PLAIN, "logaddexp(a, b)", 0),
    AND_IN_PLACE("logaddexp2", PLAIN,
                 "maximum(a, b) + log1p(exp2(where(a == b, 0, -abs(a - b)))) / log(2)", 0),
    AND_IN_PLACE("bias_gelu", PLAIN, "gelu(a + b)", 0),
    BINARY("xlogy", PLAIN, "xlogy(a, b)", 0),
    BINARY("hypot", COMPOSITE, "hypot(a, b)", 0),
    BINARY("atan2", COMPOSITE, "atan2(a, b)", .temporaries = 16, .has_unary_steps = true),
    BINARY("nextafter", COMPOSITE, "nextafter(a, b)", .temporaries = 3, .has_unary_steps = true),

    /* Tests, which give 0 or 1 */
    AND_IN_PLACE("eq", PLAIN, "a == b", TW_ON_INTS, .compares = true),
    AND_IN_PLACE("ne", PLAIN, "a != b", TW_ON_INTS, .compares = true),
    AND_IN_PLACE("ge", PLAIN, "a >= b", TW_ON_INT32, .compares = true),
    AND_IN_PLACE("gt", PLAIN, "a > b", TW_ON_INT32, .compares = true),
    AND_IN_PLACE("le", PLAIN, "a <= b", TW_ON_INT32, .compares = true),
    AND_IN_PLACE("lt", PLAIN, "a < b", TW_ON_INT32, .compares = true),
    AND_IN_PLACE("logical_and", PLAIN, "a && b", TW_ON_INTS),
    AND_IN_PLACE("logical_or", PLAIN, "a || b", TW_ON_INTS),
    AND_IN_PLACE("logical_xor", PLAIN, "logical_xor(a, b)", TW_ON_INTS),
    BINARY("isclose",
           TENSORS "*, float rtol=1e-05, float atol=1e-08, bool equal_nan=False, " TW_MEMORY_OPTION,
           "gap = abs(a - b); a == b || isfinite(gap) && gap <= atol + rtol * abs(b) || "
           "equal_nan && isnan(a) && isnan(b)",
           .temporaries = 5, .has_unary_steps = true),

    /* Bits */
    BINARY("bitwise_and", BITWISE, "bitwise_and(a, b)", TW_ON_INTS),
    BINARY("bitwise_or", BITWISE, "bitwise_or(a, b)", TW_ON_INTS),
    BINARY("bitwise_xor", BITWISE, "bitwise_xor(a, b)", TW_ON_INTS),
    BINARY("bitwise_left_shift", BITWISE, "left_shift(a, b)", TW_ON_32_BITS),
    BINARY("logical_left_shift", BITWISE, "left_shift(a, b)", TW_ON_32_BITS),
    /* The top bit counts as a sign, in uint32 too. */
    BINARY("bitwise_right_shift", BITWISE, "right_shift(right_shift(left_shift(a, 32), 32), b)",
           TW_ON_32_BITS),
    BINARY("logical_right_shift",
           TENSORS "*, DataType? dtype=None, " TW_OUTPUT_OPTIONS ", bool? use_legacy=None",
           "right_shift(bitwise_and(a, 0xFFFFFFFF), b)", TW_ON_32_BITS),

    {"prim.binary",
     TENSORS "BinaryOpType binary_op_type, *, DataType? dtype=None, " TW_OUTPUT_OPTIONS
             ", Activation[]? activations=None, "
             "Activation[]? input_tensor_a_activations|input_tensor_a_activation=None",
     run_typed, .doc = "The binary op that `binary_op_type` names, on tiled tensors."},
    {0},
};
