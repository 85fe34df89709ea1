/* An item is one block of the result. Its sums stay in the level 2 cache while chunks of both
 * operands are unpacked beside them, and are packed once. */
#include "ops/product/streamed.h"

#include <string.h>

#include "base/error.h"
#include "base/numbers.h"
#include "ops/product/panels.h"
#include "ops/product/product.h"

enum {
    BLOCK_ROWS = TW_PANEL_MAX_ROWS,
    BLOCK_COLUMNS = 512,
    CHUNK = 256, /* of the depth */
    /* Few rows take too little time to hide a panel's trip through the level 2 cache. */
    FEW_ROWS = 48,
    SHORT_CHUNK = 64,
    UNIT = 64,     /* whole tiles and whole panels */
    ROW_SKEW = 16, /* rows a power of two apart would evict each other */
    ITEMS_PER_THREAD = 2,
};

typedef struct streamed_state {
    tw_streamed_matmul_params params;
    int64_t group_rows; /* rows that meet the same matrix of weights */
    int64_t block_rows, block_columns, chunk;
} streamed_state;

/* A block of the result; rows are counted through the whole batch. */
typedef struct region {
    int64_t row, rows, column, columns;
} region;

typedef struct workspace {
    tw_floats sums, input;
    float *panel, *bias;
    int64_t floats;
} workspace;

static workspace lay_out(const streamed_state *state, float *memory)
{
    workspace space = {.sums.row_step = state->block_columns + ROW_SKEW,
                       .input.row_step = state->chunk + ROW_SKEW};
    float **parts[] = {&space.sums.values, &space.input.values, &space.panel, &space.bias};
    int64_t sizes[] = {state->block_rows * space.sums.row_step,
                       state->block_rows * space.input.row_step, state->chunk * UNIT,
                       state->block_columns};
    for (size_t i = 0; i < TW_COUNT_OF(parts); space.floats += sizes[i++])
        *parts[i] = memory ? memory + space.floats : NULL;
    return space;
}

/* The part of `area`, from its row `done` on, that lies in one matrix of `view`. */
static tw_block piece_of(const tw_view *view, region area, int64_t done)
{
    int64_t last = view->shape.rank - 1, height = view->shape.dims[last - 1], row = area.row + done;
    return (tw_block){tw_view_locate(view, last, row) + area.column * view->strides[last],
                      tw_min(area.rows - done, height - row % height), view->strides[last - 1],
                      area.columns, view->strides[last]};
}

static void add_chunk(const tw_task_call *call, const workspace *space, region area, int64_t start,
                      int64_t length)
{
    const streamed_state *state = call->state;
    const tw_kernels *kernels = call->kernels;
    const tw_view *input = &call->inputs[TW_PRODUCT_INPUT],
                  *weight = &call->inputs[TW_PRODUCT_WEIGHT];
    for (int64_t done = 0; done < area.rows;) {
        tw_block piece = piece_of(input, (region){area.row, area.rows, start, length}, done);
        tw_floats target = {space->input.values + done * space->input.row_step,
                            space->input.row_step};
        tw_unpack_block(kernels, input, piece, state->params.dropped.input, target);
        done += piece.rows;
    }
    int64_t weight_row = area.row / state->group_rows * tw_shape_back(&weight->shape, -2) + start;
    for (int64_t column = 0; column < area.columns; column += kernels->panel_columns) {
        int64_t columns = tw_min(kernels->panel_columns, area.columns - column);
        region panel = {weight_row, length, area.column + column, columns};
        tw_unpack_block(kernels, weight, piece_of(weight, panel, 0), state->params.dropped.weight,
                        tw_panel_of(kernels, space->panel, columns));
        tw_multiply_panel(kernels,
                          &(tw_panel_product){space->input,
                                              {space->sums.values + column, space->sums.row_step},
                                              space->panel,
                                              area.rows,
                                              length,
                                              columns,
                                              .adds = true});
    }
}

static void start_sums(const tw_task_call *call, const workspace *space, region area)
{
    const tw_view *bias = &call->inputs[TW_PRODUCT_BIAS];
    size_t bytes = (size_t)area.columns * sizeof(float);
    if (tw_view_is_present(bias)) {
        int64_t step = bias->strides[bias->shape.rank - 1];
        tw_block block = {bias->offset + area.column * step, 1, 0, area.columns, step};
        tw_unpack_block(call->kernels, bias, block, 0, (tw_floats){space->bias, 0});
    } else {
        memset(space->bias, 0, bytes);
    }
    for (int64_t row = 0; row < area.rows; row++)
        memcpy(space->sums.values + row * space->sums.row_step, space->bias, bytes);
}

static void multiply_blocks(const tw_task_call *call, int64_t begin, int64_t end)
{
    const streamed_state *state = call->state;
    const tw_view *result = &call->outputs[0];
    const tw_expr *activation = &state->params.epilogue.activation;
    workspace space = lay_out(state, call->scratch);
    tw_view sums = {.data = space.sums.values, .dtype = TW_FLOAT32};
    tw_evaluator evaluator;
    if (activation->step_count)
        tw_evaluator_init(&evaluator, activation, call->kernels,
                          (float *)call->scratch + space.floats, TW_BLOCK_VALUES);

    int64_t width = tw_shape_back(&result->shape, -1);
    int64_t depth = tw_shape_back(&call->inputs[TW_PRODUCT_INPUT].shape, -1);
    int64_t across = tw_div_up(width, state->block_columns),
            down = tw_div_up(state->group_rows, state->block_rows);
    for (int64_t item = begin; item < end; item++) {
        int64_t row = item / across % down * state->block_rows;
        int64_t column = item % across * state->block_columns;
        region area = {item / across / down * state->group_rows + row,
                       tw_min(state->block_rows, state->group_rows - row), column,
                       tw_min(state->block_columns, width - column)};
        start_sums(call, &space, area);
        for (int64_t start = 0; start < depth; start += state->chunk)
            add_chunk(call, &space, area, start, tw_min(state->chunk, depth - start));
        if (activation->step_count)
            tw_evaluator_apply(&evaluator, &sums,
                               (tw_block){0, area.rows, space.sums.row_step, area.columns, 1});
        for (int64_t done = 0; done < area.rows;) {
            tw_block piece = piece_of(result, area, done);
            tw_pack_block(
                result, piece,
                (tw_floats){space.sums.values + done * space.sums.row_step, space.sums.row_step});
            done += piece.rows;
        }
    }
}

static const tw_task_def streamed_task = {"streamed_matmul", multiply_blocks,
                                          .flushes_denormals = true};

tw_status tw_dropped_bits_check(tw_dropped_bits bits, tw_error *err)
{
    if (tw_min(bits.input, bits.weight) < 0 || tw_max(bits.input, bits.weight) > 22)
        return tw_fail(err, TW_ERR_INVALID, "from 0 to 22 bits of an operand can be dropped");
    return TW_OK;
}

static tw_status streamed_infer(const tw_op_args *args, tw_type *outputs, tw_error *err)
{
    TW_TRY(tw_dropped_bits_check(((const tw_streamed_matmul_params *)args->params)->dropped, err));
    return tw_matmul_infer(args, outputs, err);
}

/* The size of `parts` nearly equal parts of `total`, in multiples of `unit`. */
static int64_t part_of(int64_t total, int64_t parts, int64_t unit)
{
    return tw_round_up(tw_div_up(total, parts), unit);
}

static void streamed_plan(tw_schedule *schedule, const tw_op_args *args, const tw_view *outputs)
{
    const tw_shape *shape = &outputs[0].shape;
    const tw_view *weight = &args->inputs[TW_PRODUCT_WEIGHT];
    tw_view operands[] = {tw_across_batch(&args->inputs[TW_PRODUCT_INPUT], shape),
                          tw_across_batch(weight, shape),
                          {0},
                          outputs[0]};
    if (args->input_count > TW_PRODUCT_BIAS && tw_view_is_present(&args->inputs[TW_PRODUCT_BIAS]))
        operands[TW_PRODUCT_BIAS] =
            tw_split_axes(&args->inputs[TW_PRODUCT_BIAS], TW_SHAPE(tw_shape_back(shape, -1)));

    int64_t width = tw_shape_back(shape, -1), depth = tw_shape_back(&weight->shape, -2);
    int64_t rows = tw_shape_count(shape) / width;
    bool has_one_weight = tw_shape_count(&weight->shape) == depth * width;
    streamed_state state = {*(const tw_streamed_matmul_params *)args->params,
                            .group_rows = has_one_weight ? rows : tw_shape_back(shape, -2)};
    state.chunk =
        tw_min(tw_round_up(depth, ROW_SKEW), state.group_rows <= FEW_ROWS ? SHORT_CHUNK : CHUNK);
    state.block_rows =
        part_of(state.group_rows, tw_div_up(state.group_rows, BLOCK_ROWS), TW_BLOCK_GROUP);
    int64_t row_blocks = rows / state.group_rows * tw_div_up(state.group_rows, state.block_rows);
    int64_t wanted = schedule->threads > 1 ? (int64_t)ITEMS_PER_THREAD * schedule->threads : 1;
    state.block_columns = part_of(
        width, tw_max(tw_div_up(width, BLOCK_COLUMNS), tw_div_up(wanted, row_blocks)), UNIT);

    tw_task task = {
        .def = &streamed_task,
        .items = row_blocks * tw_div_up(width, state.block_columns),
        .state = &state,
        .state_size = sizeof state,
        .scratch_bytes = (size_t)lay_out(&state, NULL).floats * sizeof(float) +
                         tw_evaluator_scratch_bytes(&state.params.epilogue.activation),
        .operands = operands,
        .input_count = TW_PRODUCT_BIAS + 1,
        .output_count = 1,
        .flops = 2.0 * (double)tw_shape_count(shape) * (double)depth,
    };
    tw_schedule_add(schedule, &task);
}

const tw_op_def tw_op_streamed_matmul = {
    .name = "matmul",
    .params_size = sizeof(tw_streamed_matmul_params),
    .min_inputs = 2,
    .max_inputs = TW_PRODUCT_BIAS + 1,
    .output_count = 1,
    .writes_in_order = true,
    .infer = streamed_infer,
    .plan = streamed_plan,
};
