/* Evaluating tile by tile must store the very bytes that evaluating by rows and copying does. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "check.h"
#include "ops/schedule.h"
#include "support.h"
#include "tensor/float_bits.h"

static int64_t bytes_of(tw_type type)
{
    int64_t tiles = tw_div_up(tw_shape_back(&type.shape, -2), 32) *
                    tw_div_up(tw_shape_back(&type.shape, -1), 32);
    for (int64_t i = 0; i < type.shape.rank - 2; i++)
        tiles *= type.shape.dims[i];
    return tiles * tw_tile_bytes(type.dtype, TW_FULL_TILE);
}

static tw_view poisoned_tiles(tw_type type)
{
    return tw_view_tiled(dense_tensor(TW_UINT8, TW_SHAPE(bytes_of(type))).data, type, TW_FULL_TILE);
}

static void run(const tw_op_def *op, const tw_op_args *args, const tw_view *output, tw_isa isa)
{
    tw_schedule schedule;
    CHECK_OK(tw_schedule_init(&schedule, &err));
    schedule.kernels = tw_kernels_for(isa);
    schedule.threads = (int)pick(1, 3);
    tw_schedule_op(&schedule, op, args, output);
    CHECK_OK(tw_schedule_lay_out(&schedule, &err));
    CHECK_OK(tw_schedule_allocate(&schedule, &err));
    for (size_t i = 0; i < schedule.task_count; i++) {
        tw_schedule_bind(&schedule, &schedule.tasks[i]);
        schedule.tasks[i].flops = 1e12; /* so that the smallest task is shared out too */
    }
    CHECK_OK(tw_schedule_execute(&schedule, schedule.tasks, schedule.task_count, NULL, &err));
    tw_schedule_free(&schedule);
}

static void copy(const tw_view *from, const tw_view *to)
{
    run(&tw_op_copy, &(tw_op_args){&(tw_copy_params){.dtype = to->dtype}, from, 1}, to,
        TW_ISA_SCALAR);
}

/* Mostly tiled, and sometimes a slice that starts within a tile or at one. */
static tw_view random_operand(tw_dtype dtype, tw_shape shape)
{
    if (!tw_dtype_is_block(dtype) && pick(0, 4) == 0)
        return random_tensor(dtype, shape);
    int64_t axis = pick(0, shape.rank - 1), skipped = pick(0, 1) ? 0 : 16 * pick(1, 2);
    shape.dims[axis] += skipped;
    tw_view values = random_tensor(tw_dtype_is_float(dtype) ? TW_FLOAT32 : dtype, shape);
    tw_view tiles = poisoned_tiles((tw_type){dtype, shape});
    copy(&values, &tiles);
    return tw_view_slice(&tiles, axis, skipped, shape.dims[axis] - skipped, 1);
}

static void expect_same_bytes(const tw_expr *expr, const tw_view *inputs, tw_type type)
{
    tw_elementwise_params params = {*expr, expr->on_ints ? TW_INT64 : TW_FLOAT32};
    tw_view rows = dense_tensor((tw_dtype)params.dtype, type.shape),
            expected = poisoned_tiles(type);
    run(&tw_op_elementwise, &(tw_op_args){&params, inputs, expr->input_count}, &rows,
        TW_ISA_SCALAR);
    copy(&rows, &expected);
    params.dtype = type.dtype;
    for (tw_isa isa = TW_ISA_SCALAR; isa < TW_ISA_COUNT; isa++) {
        if (!tw_cpu_supports(isa))
            continue;
        tw_view actual = poisoned_tiles(type);
        run(&tw_op_elementwise, &(tw_op_args){&params, inputs, expr->input_count}, &actual, isa);
        CHECK(memcmp(actual.data, expected.data, (size_t)bytes_of(type)) == 0);
    }
    free_tensors();
}

static void every_format_broadcast_and_edge(void)
{
    const tw_dtype dtypes[] = {TW_INT32,    TW_UINT16,    TW_FLOAT32,
                               TW_BFLOAT16, TW_BFLOAT8_B, TW_BFLOAT4_B};
    for (int round = 0; round < 300; round++) {
        tw_expr expr = tw_expr_of(TW_FN_SUB, 2, NULL);
        expr.on_ints = round % 5 == 0;
        tw_shape shape = {.rank = pick(1, 3)}, shapes[2] = {shape, shape};
        for (int64_t axis = 0; axis < shape.rank; axis++) {
            int64_t lacking = pick(0, 4);
            shape.dims[axis] = axis + 2 < shape.rank ? 2 : pick(0, 2) ? pick(1, 100) : 64;
            for (int k = 0; k < 2; k++)
                shapes[k].dims[axis] = lacking == k ? 1 : shape.dims[axis];
        }
        tw_view inputs[2];
        for (int k = 0; k < 2; k++)
            inputs[k] = random_operand(dtypes[pick(0, expr.on_ints ? 1 : 5)], shapes[k]);
        expect_same_bytes(&expr, inputs, (tw_type){dtypes[pick(0, 5)], shape});
    }
}

static void every_kind_of_float_is_packed_alike(void)
{
    const tw_dtype dtypes[] = {TW_BFLOAT16, TW_BFLOAT8_B, TW_BFLOAT4_B};
    for (size_t d = 0; d < TW_COUNT_OF(dtypes); d++) {
        tw_view input = dense_tensor(TW_FLOAT32, TW_SHAPE(256, 64));
        for (int64_t i = 0; i < 256L * 64; i++) {
            /* Each row has exponents near its own, and half of the values are ties. */
            uint32_t exponent = (uint32_t)tw_max(0, i / 64 - pick(0, i % 3 ? 3 : 40));
            uint32_t fraction = (uint32_t)pick(0, 0x7FFFFF) & (i % 2 ? 0x7F8000 : 0x7FFFFF);
            uint32_t bits = (uint32_t)pick(0, 1) << 31 | exponent << 23 | fraction;
            ((float *)input.data)[i] = tw_float_from_bits(bits);
        }
        tw_expr expr = tw_expr_of(TW_FN_IDENTITY, 1, NULL);
        expect_same_bytes(&expr, &input, (tw_type){dtypes[d], input.shape});
    }
}

static void shortcuts_for_bfloat16_change_no_value(void)
{
    for (tw_fn fn = TW_FN_IDENTITY; fn < TW_FN_COUNT; fn++) {
        for (int round = 0; round < 10 && tw_function_of(fn)->codes; round++) {
            int count = round % 5 && tw_function_of(fn)->arity == 2 ? 2 : 1;
            tw_shape shape = TW_SHAPE(pick(64, 70), pick(64, 70));
            tw_view inputs[] = {
                random_operand(TW_BFLOAT16, shape),
                random_operand(TW_BFLOAT16, TW_SHAPE(round & 1 ? 1 : shape.dims[0],
                                                     round & 2 ? 1 : shape.dims[1]))};
            set(&inputs[0], 0, NAN);
            set(&inputs[0], 1, -INFINITY);
            tw_expr expr = tw_expr_of(fn, count, (double[]){0.3});
            expect_same_bytes(&expr, inputs, (tw_type){TW_BFLOAT16, shape});
        }
    }
    tw_view every_code = poisoned_tiles((tw_type){TW_BFLOAT16, TW_SHAPE(730, 730)});
    for (int64_t i = 0; i < bytes_of(tw_view_type(&every_code)) / 2; i++)
        ((uint16_t *)every_code.data)[i] = (uint16_t)i;
    tw_expr expr = tw_expr_of(TW_FN_SQRT, 1, NULL);
    expect_same_bytes(&expr, &every_code, tw_view_type(&every_code));
}

RUN_TESTS(shortcuts_for_bfloat16_change_no_value, every_format_broadcast_and_edge,
          every_kind_of_float_is_packed_alike)
