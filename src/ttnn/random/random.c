/* Random ops. A seed gives the same values on every CPU, but not those of a card. */
#include "ops/random.h"

#include <math.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "ops/formula.h"
#include "tensor/float_bits.h"
#include "ttnn/operands.h"
#include "ttnn/random/seed.h"

uint64_t tw_seed_or_fresh(const tw_call *call)
{
    static _Atomic uint64_t calls;
    uint64_t seed = (uint64_t)tw_fields_int(&call->args, "seed");
    if (seed)
        return seed;
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t nanoseconds = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    return (nanoseconds + atomic_fetch_add(&calls, 1)) ^ (uint64_t)getpid() << 40;
}

/* In the formula u is the draw, x is `input`, which may be NULL, and a to c are `numbers`. */
static tw_status draw(tw_call *call, const char *formula, const double numbers[3], uint64_t seed,
                      tw_tensor *input, tw_tensor *output)
{
    int count = input != NULL;
    tw_random_params params = {{.input_count = (uint8_t)(1 + count)},
                               input ? input->spec.shape : output->spec.shape,
                               seed,
                               output->spec.dtype};
    tw_formula_name names[] = {{"a"}, {"b"}, {"c"}, {"u", 0}, {"x", 1}, {0}};
    for (int i = 0; i < 3; i++)
        names[i].operand = tw_expr_constant(&params.expr, (tw_scalar){.real = numbers[i]});
    TW_TRY(tw_formula_append(&params.expr, formula, &(tw_formula_scope){names}, NULL, call->err));
    tw_view view = {0};
    if (input)
        TW_TRY(tw_call_view(call, input, &view));
    TW_TRY(tw_call_stream(call, 1 + count, TW_FLOAT32, output));
    TW_TRY(tw_call_compute(call, &tw_op_random, &(tw_op_args){&params, &view, count}, output));
    return tw_call_return(call, output);
}

/* The largest value of the format that stays below `bound` when that is rounded too. */
static float last_below(float bound, tw_dtype dtype)
{
    if (dtype == TW_FLOAT32 || !tw_dtype_is_float(dtype))
        return nextafterf(bound, -INFINITY);
    uint16_t code = tw_bfloat16_from_float(bound);
    return tw_bfloat16_to_float(bound > 0 && code ? code - 1 : (code | 0x8000) + 1);
}

static tw_status draw_between(tw_call *call, const char *low_name, const char *high_name,
                              tw_tensor *output)
{
    float low = (float)tw_fields_number(&call->args, low_name, 0),
          high = (float)tw_fields_number(&call->args, high_name, 0);
    tw_dtype dtype = output->spec.dtype;
    TW_NEED(call, low < high && isfinite(high - low),
            "`%s` argument must be < `%s` argument, and their distance finite, but they are %g "
            "and %g",
            low_name, high_name, low, high);
    const tw_dtype_traits *traits = &tw_dtypes[dtype];
    bool is_float = tw_dtype_is_float(dtype);
    TW_NEED(call, is_float || (low >= (double)traits->min && high <= (double)traits->max + 1),
            "the range from %g to %g does not fit %s", low, high, traits->name);
    return draw(call, is_float ? "minimum(a + u * b, c)" : "floor(minimum(a + u * b, c))",
                (double[3]){low, high - low, fmaxf(low, last_below(high, dtype))},
                tw_seed_or_fresh(call), NULL, output);
}

static tw_status run_rand(tw_call *call)
{
    tw_spec spec = {.dtype = tw_fields_dtype(&call->args, "dtype", TW_BFLOAT16),
                    .layout = tw_fields_enum(&call->args, "layout", TW_TILED),
                    .memory = tw_fields_memory(&call->args, "memory_config", &tw_dram)};
    TW_NEED(call, spec.dtype != TW_UINT8, "DataType::UINT8 is not supported; use ttnn.uint16");
    TW_TRY(tw_fields_shape(&call->args, "shape", &spec.shape, call->err));

    /* Upstream draws float32 tiles, and converts them. */
    tw_tensor *drawn, *result;
    tw_spec tiles = spec;
    tiles.dtype = TW_FLOAT32, tiles.layout = TW_TILED;
    if (spec.dtype != tiles.dtype || spec.layout != tiles.layout)
        TW_TRY(tw_call_create(call, &tiles, &drawn));
    TW_TRY(tw_call_create(call, &spec, &result));
    return draw_between(call, "low", "high", result);
}

static tw_status run_uniform(tw_call *call)
{
    TW_TRY(tw_need_operand_layout(call, "input", TW_TILED));
    TW_TRY(tw_need_operand_dtype(call, "input", TW_TAKES_PLAIN_FLOATS));
    tw_tensor *input = tw_first_operand(call);
    tw_memory_config memory = tw_fields_memory(&call->args, "memory_config", &input->spec.memory);
    if (!tw_memory_equal(&memory, &input->spec.memory))
        TW_TRY(tw_call_warn(call, "memory_config has no effect, as input is filled in place"));
    TW_TRY(tw_call_output(call, "input", &input->spec, &input));
    return draw_between(call, "from", "to", input);
}

static tw_status run_bernoulli(tw_call *call)
{
    TW_TRY(tw_need_operand_layout(call, "input", TW_TILED));
    TW_TRY(tw_need_operand_dtype(call, "input", TW_TAKES_PLAIN_FLOATS));
    TW_TRY(tw_need_operand_dtype(call, "output", TW_TAKES_PLAIN_FLOATS));
    tw_tensor *input = tw_first_operand(call), *result;
    tw_spec spec = {.dtype = tw_fields_dtype(&call->args, "dtype", TW_FLOAT32),
                    .shape = input->spec.shape,
                    .layout = TW_TILED};
    tw_call_place(call, &input->spec, &spec);
    TW_TRY(tw_call_output(call, "output", &spec, &result));
    return draw(call, "u < x", (double[3]){0}, tw_seed_or_fresh(call), input, result);
}

static tw_status run_dropout(tw_call *call)
{
    TW_TRY(tw_need_operand_dtype(call, "input_tensor", TW_TAKES_BFLOAT16));
    TW_TRY(tw_need_operand_interleaved(call, "input_tensor"));
    TW_TRY(tw_need_operand_layout(call, "input_tensor", TW_TILED));
    double probability = tw_fields_number(&call->args, "probability", 0);
    TW_NEED(call, probability >= 0 && probability <= 1, "probability is %g, not from 0 to 1",
            probability);
    if (tw_fields_has(&call->args, "memory_config") || tw_fields_has(&call->args, "output_tensor"))
        TW_TRY(tw_call_warn(call, "a card ignores memory_config and output_tensor, and returns a "
                                  "new tensor in DRAM"));
    tw_tensor *input = tw_first_operand(call), *result;
    tw_spec spec = input->spec;
    spec.memory = tw_fields_memory(&call->args, "memory_config", &tw_dram);
    TW_TRY(tw_call_output(call, "output_tensor", &spec, &result));
    return draw(call, "where(u < a, 0, x * b)",
                (double[3]){probability, tw_fields_number(&call->args, "scale", 1)},
                (uint64_t)tw_fields_int(&call->args, "seed"), input, result);
}

#define OPTIONS "MemoryConfig? memory_config=None, ComputeKernelConfig? compute_kernel_config=None"

const tw_ttnn_op tw_random_ops[] = {
    {"bernoulli",
     "Tensor input, size seed=0, *, Tensor? output=None, DataType? dtype=None, " OPTIONS,
     run_bernoulli,
     .doc =
         "1 with the probability that input holds, and otherwise 0. Seed 0 draws anew each time.",
     .runtime_args = "seed"},
    {"experimental.dropout",
     "Tensor input_tensor, float probability, float scale, size seed, *, "
     "MemoryConfig? memory_config=None, Tensor? output_tensor=None",
     run_dropout, .doc = "Each element becomes 0 with the probability, or else is scaled.",
     .runtime_args = "seed"},
    {"rand",
     "Shape shape, Device device, *, DataType dtype=bfloat16, Layout layout=TILE, "
     "MemoryConfig? memory_config=None, float low=0.0, float high=1.0, size seed=0",
     run_rand, .doc = "Uniform values from low to below high. Seed 0 draws anew each time.",
     .runtime_args = "seed"},
    {"uniform", "Tensor input, float from=0.0, float to=1.0, size seed=0, *, " OPTIONS, run_uniform,
     .doc =
         "Fills input with uniform values, without the upper bound. Seed 0 draws anew each time.",
     .runtime_args = "seed"},
    {0},
};
