/* Scans, arg-reductions, sorting and sampling against plain loops. */
#include <math.h>

#include "base/numbers.h"
#include "check.h"
#include "ops/order.h"
#include "ops/scan.h"
#include "support.h"

/* [outer, length, inner], whose middle axis is short, or long enough for several blocks. */
static tw_shape lines_shape(int round)
{
    return TW_SHAPE(pick(1, 3), round % 8 ? pick(1, 70) : 2100,
                    round % 2 ? 1 : pick(1, round % 8 ? 140 : 3));
}

static int64_t place(const tw_shape *shape, int64_t line, int64_t position)
{
    int64_t inner = shape->dims[2];
    return (line / inner * shape->dims[1] + position) * inner + line % inner;
}

static void scans_in_both_directions(void)
{
    static const tw_scan_kind kinds[] = {TW_SCAN_SUM, TW_SCAN_PRODUCT, TW_SCAN_AVERAGE};
    for (int round = 0; round < 48; round++) {
        tw_shape shape = lines_shape(round);
        bool is_int = round % 5 == 0;
        tw_view input = random_tensor(is_int ? TW_INT32 : TW_BFLOAT16, shape);
        int kind = is_int ? 0 : round % 3;
        tw_scan_params params = {kinds[kind], 1, (int32_t)pick(0, 1),
                                 is_int ? TW_INT64 : TW_FLOAT32, 0.25};
        /* No float32 holds this. */
        set(&input, 0, is_int ? 2000000001 : 1);
        double *values = values_of(&input);
        for (int64_t line = 0; line < shape.dims[0] * shape.dims[2]; line++) {
            double total = params.kind == TW_SCAN_PRODUCT;
            for (int64_t i = 0; i < shape.dims[1]; i++) {
                double *x =
                    &values[place(&shape, line, params.reverse ? shape.dims[1] - 1 - i : i)];
                double next[] = {total + *x, total * *x, 0.25 * total + 0.75 * *x};
                *x = total = next[kind];
            }
        }
        expect_values(&tw_op_scan, &(tw_op_args){&params, &input, 1}, values, is_int ? 0 : 1e-7);
        free_tensors();
    }
}

/* With many ties, both zeros and infinities, and some NaNs; or integers that floats confuse. */
static tw_view awkward_tensor(tw_shape shape, bool is_int)
{
    static const double special[] = {NAN, INFINITY, -INFINITY, 0.0, -0.0};
    tw_view input = any_tensor(is_int ? TW_INT32 : TW_FLOAT32, shape);
    for (int64_t i = 0; i < tw_shape_count(&shape); i++)
        set(&input, i,
            is_int        ? (double)((pick(0, 1) ? 2000000000 : -2000000000) + pick(0, 9))
            : pick(0, 30) ? (double)pick(-20, 20) / 4
                          : special[pick(0, 4)]);
    return input;
}

static bool is_above(double a, double b)
{
    return isnan(a) ? !isnan(b) : a > b;
}

static void the_first_extreme_or_nan_wins(void)
{
    for (int round = 0; round < 48; round++) {
        tw_shape shape = lines_shape(round);
        tw_view input = awkward_tensor(shape, round % 5 == 0);
        tw_arg_extreme_params params = {1, (int32_t)pick(0, 1)};
        double *values = values_of(&input), *best = new_doubles(shape.dims[0] * shape.dims[2]);
        double sign = params.largest ? 1 : -1;
        for (int64_t line = 0; line < shape.dims[0] * shape.dims[2]; line++) {
            best[line] = 0;
            for (int64_t i = 0; i < shape.dims[1]; i++)
                if (is_above(sign * values[place(&shape, line, i)],
                             sign * values[place(&shape, line, (int64_t)best[line])]))
                    best[line] = (double)i;
        }
        expect_values(&tw_op_arg_extreme, &(tw_op_args){&params, &input, 1}, best, 0);
        free_tensors();
    }
}

static void expect_sorted(tw_shape shape, bool is_int, int64_t count)
{
    tw_view input = awkward_tensor(shape, is_int);
    tw_sort_params params = {1, (int32_t)pick(0, 1), count};
    tw_shape cut = TW_SHAPE(shape.dims[0], count, shape.dims[2]);
    tw_view outputs[] = {any_tensor(input.dtype, cut), any_tensor(TW_INT32, cut)};
    CHECK_OK(tw_op_run(&tw_op_sort, &(tw_op_args){&params, &input, 1}, outputs, &err));
    double *values = values_of(&input);
    for (int64_t line = 0; line < shape.dims[0] * shape.dims[2]; line++) {
        for (int64_t rank = 0; rank < count; rank++) {
            int64_t position = (int64_t)get(&outputs[1], place(&cut, line, rank)), before = 0;
            CHECK(position >= 0 && position < shape.dims[1]);
            double own = values[place(&shape, line, position)];
            double given = get(&outputs[0], place(&cut, line, rank));
            CHECK(own == given || (isnan(own) && isnan(given)));
            for (int64_t i = 0; i < shape.dims[1]; i++) {
                double other = values[place(&shape, line, i)];
                bool above = is_above(other, own), below = is_above(own, other);
                before += above == below ? i < position : params.descending ? above : below;
            }
            CHECK(before == rank);
        }
    }
    free_tensors();
}

static void sorting_is_stable_for_any_count(void)
{
    for (int round = 0; round < 48; round++) {
        tw_shape shape = lines_shape(round);
        int64_t most = tw_min(shape.dims[1], 200);
        expect_sorted(shape, round % 5 == 0, round % 3 ? pick(0, most) : most);
    }
}

static void samples_follow_the_kept_probabilities(void)
{
    enum {
        ROWS = 4000
    };
    static const double probabilities[] = {0.5, 0.25, 0.15, 0.1}, settings[] = {3, 0.7, 1};
    tw_view inputs[TW_SAMPLE_INPUT_COUNT], output = dense_tensor(TW_INT32, TW_SHAPE(ROWS, 1));
    for (int i = 0; i < TW_SAMPLE_INPUT_COUNT; i++) {
        bool is_setting = i >= TW_SAMPLE_TOP_K;
        tw_view row = dense_tensor(i == TW_SAMPLE_LABELS ? TW_INT32 : TW_FLOAT32,
                                   TW_SHAPE(1, is_setting ? 1 : 4));
        for (int k = 0; k < (is_setting ? 1 : 4); k++)
            set(&row, k,
                is_setting ? settings[i - TW_SAMPLE_TOP_K]
                : i        ? 10 + k
                           : log(probabilities[k]));
        inputs[i] = tw_view_broadcast(&row, &TW_SHAPE(ROWS, row.shape.dims[1]));
    }
    tw_op_args args = {&(tw_sample_params){7}, inputs, TW_SAMPLE_INPUT_COUNT};
    CHECK_OK(tw_op_run(&tw_op_sample, &args, &output, &err));
    double firsts = 0;
    for (int64_t row = 0; row < ROWS; row++) {
        CHECK(get(&output, row) == 10 || get(&output, row) == 11);
        firsts += get(&output, row) == 10;
    }
    CHECK(fabs(firsts / ROWS - 2.0 / 3) < 0.03);

    set(&inputs[TW_SAMPLE_TOP_K], 0, 5);
    CHECK_FAILS(tw_op_run(&tw_op_sample, &args, &output, &err), TW_ERR_INVALID, "top-k");
    free_tensors();
}

RUN_TESTS(scans_in_both_directions, the_first_extreme_or_nan_wins, sorting_is_stable_for_any_count,
          samples_follow_the_kept_probabilities)
