#include "support.h"

#include <math.h>

#include "base/numbers.h"
#include "check.h"
#include "ops/schedule.h"
#include "tensor/block.h"

extern const tw_kernels tw_table_wide;

static struct {
    void *data;
    size_t bytes;
} blocks[256];
static size_t block_count;

static uint64_t state = 1;

void seed_picks(uint64_t seed)
{
    state = seed;
}

int64_t pick(int64_t low, int64_t high)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return low + (int64_t)((state >> 33) % (uint64_t)(high - low + 1));
}

/* Exactly as long as asked, so that AddressSanitizer sees any access past the end. */
static void *poisoned(int64_t bytes)
{
    void *data = malloc((size_t)tw_max(bytes, 1));
    CHECK(data && block_count < TW_COUNT_OF(blocks));
    blocks[block_count].data = data;
    blocks[block_count++].bytes = (size_t)bytes;
    return memset(data, 0xFF, (size_t)bytes);
}

void free_tensors(void)
{
    while (block_count)
        free(blocks[--block_count].data);
}

tw_view dense_tensor(tw_dtype dtype, tw_shape shape)
{
    return tw_view_dense(poisoned(tw_shape_count(&shape) * tw_dtype_size(dtype)),
                         (tw_type){dtype, shape});
}

static tw_view tiled_tensor(tw_dtype dtype, tw_shape shape)
{
    tw_tile tile = {1 << pick(0, 5), 16 << pick(0, 1)};
    int64_t tiles = tw_div_up(tw_shape_back(&shape, -2), tile.height) *
                    tw_div_up(tw_shape_back(&shape, -1), tile.width);
    for (int64_t i = 0; i < shape.rank - 2; i++)
        tiles *= shape.dims[i];
    return tw_view_tiled(poisoned(tiles * tw_tile_bytes(dtype, tile)), (tw_type){dtype, shape},
                         tile);
}

static tw_view scattered_tensor(tw_dtype dtype, tw_shape shape)
{
    int64_t order[TW_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    int64_t a = pick(0, shape.rank - 1), b = pick(0, shape.rank - 1),
            axis = pick(0, shape.rank - 1);
    order[a] = b;
    order[b] = a;
    int64_t start = pick(0, 3), step = pick(1, 2), count = shape.dims[axis];
    shape.dims[axis] = start + count * step;
    tw_view whole = dense_tensor(dtype, tw_view_permute(&(tw_view){.shape = shape}, order).shape);
    whole = tw_view_permute(&whole, order);
    return tw_view_slice(&whole, axis, start, count, step);
}

tw_view any_tensor(tw_dtype dtype, tw_shape shape)
{
    int64_t kind = pick(0, 3);
    if (kind == 0)
        return tiled_tensor(dtype, shape);
    return kind == 1 && shape.rank ? scattered_tensor(dtype, shape) : dense_tensor(dtype, shape);
}

static tw_block element(const tw_view *view, int64_t index)
{
    return (tw_block){tw_view_locate(view, view->shape.rank, index), 1, 0, 1, 1};
}

double get(const tw_view *view, int64_t index)
{
    tw_block block = element(view, index);
    int64_t buffer;
    if (tw_dtype_is_float(view->dtype))
        return *(const float *)tw_block_read(view, &block, TW_FLOATS, &(float){0});
    return (double)*(const int64_t *)tw_block_read(view, &block, TW_INTS, &buffer);
}

void set(const tw_view *view, int64_t index, double value)
{
    tw_block block = element(view, index);
    tw_block_write(view, &block, TW_FLOATS, &(float){(float)value});
}

tw_view random_tensor(tw_dtype dtype, tw_shape shape)
{
    tw_view view = any_tensor(dtype, shape);
    for (int64_t i = 0, count = tw_shape_count(&shape); i < count; i++)
        set(&view, i, (double)pick(-10000, 10000) / (tw_dtype_is_float(dtype) ? 10000 : 100));
    return view;
}

double *new_doubles(int64_t count)
{
    return poisoned(count * (int64_t)sizeof(double));
}

double *values_of(const tw_view *view)
{
    int64_t count = tw_shape_count(&view->shape);
    double *values = new_doubles(count);
    for (int64_t i = 0; i < count; i++)
        values[i] = get(view, i);
    return values;
}

static void run(const tw_op_def *op, const tw_op_args *args, const tw_view *outputs,
                const tw_kernels *kernels, int threads)
{
    tw_schedule schedule;
    CHECK_OK(tw_schedule_init(&schedule, &err));
    schedule.kernels = kernels;
    schedule.threads = threads;
    schedule.keeps_constants = true;
    tw_schedule_op(&schedule, op, args, outputs);
    CHECK_OK(tw_schedule_lay_out(&schedule, &err));
    CHECK_OK(tw_schedule_allocate(&schedule, &err));
    memset(schedule.arena, 0xFF, schedule.arena_bytes);
    for (size_t i = 0; i < schedule.task_count; i++) {
        tw_schedule_bind(&schedule, &schedule.tasks[i]);
        schedule.tasks[i].flops = 1e12; /* so that the smallest task is shared out too */
    }
    CHECK_OK(tw_schedule_execute(&schedule, schedule.tasks, schedule.task_count, NULL, &err));
    tw_schedule_free(&schedule);
}

static bool is_close(double expected, double actual, double tolerance)
{
    if (!isfinite(expected))
        return isnan(expected) ? isnan(actual) : actual == expected;
    return fabs(actual - expected) <= tolerance * fmax(1, fabs(expected));
}

static size_t bytes_written(const unsigned char *memory, size_t bytes)
{
    size_t written = 0;
    for (size_t i = 0; i < bytes; i++)
        written += memory[i] != 0xFF;
    return written;
}

void expect_values(const tw_op_def *op, const tw_op_args *args, const double *expected,
                   double tolerance)
{
    expect_result(op, args, 0, expected, tolerance);
}

void expect_result(const tw_op_def *op, const tw_op_args *args, int index, const double *expected,
                   double tolerance)
{
    tw_type types[TW_MAX_OUTPUTS];
    tw_view outputs[TW_MAX_OUTPUTS];
    CHECK_OK(tw_op_infer(op, args, types, &err));
    for (int i = 0; i < op->output_count; i++)
        if (i != index)
            outputs[i] = any_tensor(types[i].dtype, types[i].shape);
    tw_type type = types[index];
    tw_view output = outputs[index] = any_tensor(type.dtype, type.shape);
    size_t bytes = blocks[block_count - 1].bytes;
    void *alone = poisoned((int64_t)bytes);
    for (tw_isa isa = TW_ISA_SCALAR; isa <= TW_ISA_COUNT; isa++) {
        if (isa < TW_ISA_COUNT && !tw_cpu_supports(isa))
            continue;
        const tw_kernels *kernels = isa < TW_ISA_COUNT ? tw_kernels_for(isa) : &tw_table_wide;
        run(op, args, outputs, kernels, 1);
        memcpy(alone, output.data, bytes);
        memset(output.data, 0xFF, bytes);
        run(op, args, outputs, kernels, 3);
        CHECK(memcmp(alone, output.data, bytes) == 0);
        for (int64_t i = 0, count = tw_shape_count(&type.shape); i < count; i++) {
            double actual = get(&output, i);
            if (!is_close(expected[i], actual, tolerance))
                (void)fprintf(stderr, "%s with %d lanes: element %lld of %s is %.9g, not %.9g\n",
                              op->name, (int)kernels->lanes, (long long)i, tw_type_text(&type).text,
                              actual, expected[i]);
            CHECK(is_close(expected[i], actual, tolerance));
            set(&output, i, 0);
        }
        /* With the elements zeroed, any further byte that is not poison was written in error. */
        CHECK((int64_t)bytes_written(output.data, bytes) ==
              tw_shape_count(&type.shape) * tw_dtype_size(type.dtype));
        memset(output.data, 0xFF, bytes);
    }
}
