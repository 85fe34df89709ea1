/* An item is one panel. */
#include "ops/product/narrow_weights.h"

#include <string.h>

#include "base/numbers.h"
#include "ops/product/panels.h"

enum {
    SLAB_VALUES = TW_SLAB_STEPS * TW_NARROW_COLUMNS,
    SLAB_GROUPS = SLAB_VALUES / TW_BLOCK_GROUP,
    GROUPS_ACROSS = TW_NARROW_COLUMNS / TW_BLOCK_GROUP,
    SLABS_AT_ONCE = 8,
};

tw_narrow_format tw_narrow_format_of(tw_dtype dtype)
{
    return dtype == TW_BFLOAT4_B   ? TW_NARROW_BFLOAT4
           : dtype == TW_BFLOAT8_B ? TW_NARROW_BFLOAT8
           : dtype == TW_FLOAT16   ? TW_NARROW_FLOAT16
                                   : TW_NARROW_BFLOAT16;
}

/* In all that follows, `values` are the [16][64] floats of a slab. */

static void round_to_halves(tw_dtype dtype, const float *values, void *halves)
{
    tw_block_write(&(tw_view){halves, .dtype = dtype}, &(tw_block){0, 1, 0, SLAB_VALUES, 1},
                   TW_FLOATS, values);
}

static void encode_bfloat16(const float *values, uint32_t *words)
{
    uint16_t halves[TW_SLAB_STEPS][TW_NARROW_COLUMNS];
    round_to_halves(TW_BFLOAT16, values, halves);
    for (int64_t step = 0; step < TW_SLAB_STEPS; step += 2, words += TW_NARROW_COLUMNS)
        for (int64_t i = 0; i < TW_NARROW_COLUMNS; i++)
            words[i] = halves[step][i] | (uint32_t)halves[step + 1][i] << 16;
}

/* From a sign and a magnitude. */
static inline uint8_t twos_complement(uint8_t code, int bits)
{
    uint8_t is_negative = code >> (bits - 1), magnitude = code & ((1 << (bits - 1)) - 1);
    return (uint8_t)(((magnitude ^ -is_negative) + is_negative) & ((1 << bits) - 1));
}

static void arrange_nibbles(const uint8_t *codes, uint32_t *words)
{
    for (int64_t first = 0; first < TW_SLAB_STEPS; first += 8) {
        uint32_t even[TW_NARROW_COLUMNS / 2] = {0}, odd[TW_NARROW_COLUMNS / 2] = {0};
        for (int k = 0; k < 8; k++, codes += TW_NARROW_COLUMNS / 2) {
            for (int64_t i = 0; i < TW_NARROW_COLUMNS / 2; i++) {
                even[i] |= (uint32_t)twos_complement(codes[i] & 0xF, 4) << 4 * k;
                odd[i] |= (uint32_t)twos_complement(codes[i] >> 4, 4) << 4 * k;
            }
        }
        for (int64_t i = 0; i < TW_NARROW_COLUMNS / 2; i++, words += 2) {
            words[0] = even[i];
            words[1] = odd[i];
        }
    }
}

/* Rounds as a card's tile does, and arranges the codes for the kernels. */
static void encode_blocks(const tw_kernels *kernels, tw_dtype dtype, const float *values,
                          uint8_t *slab)
{
    uint8_t tile[SLAB_GROUPS + SLAB_VALUES];
    const uint8_t *codes = tile + SLAB_GROUPS;
    tw_format_kernels_of(dtype, kernels->formats)
        ->pack(values,
               &(tw_groups){tile, NULL, SLAB_GROUPS, __builtin_ctz(SLAB_GROUPS), SLAB_GROUPS});
    if (dtype == TW_BFLOAT4_B)
        arrange_nibbles(codes, (void *)slab);
    else
        for (int64_t i = 0; i < SLAB_VALUES; i++)
            slab[i] = twos_complement(codes[i], 8);

    /* The scale of a group that holds a NaN or an infinity is infinite, so that it shows. */
    uint8_t *scales = slab + tw_slab_code_bytes(tw_narrow_format_of(dtype));
    int fraction_bits = tw_dtypes[dtype].bits - 2;
    for (int64_t i = 0; i < SLAB_GROUPS; i++)
        scales[i % GROUPS_ACROSS * TW_SLAB_STEPS + i / GROUPS_ACROSS] =
            tile[i] == UINT8_MAX ? UINT8_MAX : (uint8_t)tw_max(tile[i] - fraction_bits, 0);
}

static void encode_slab(const tw_kernels *kernels, tw_dtype dtype, const float *values,
                        uint8_t *slab)
{
    if (dtype == TW_FLOAT16)
        round_to_halves(dtype, values, slab);
    else if (dtype == TW_BFLOAT16)
        encode_bfloat16(values, (void *)slab);
    else
        encode_blocks(kernels, dtype, values, slab);
}

static void pack_panels(const tw_task_call *call, int64_t begin, int64_t end)
{
    const tw_view *weights = call->inputs, *packed = call->outputs;
    tw_dtype dtype = *(const tw_dtype *)call->state;
    int64_t last = weights->shape.rank - 1, depth = weights->shape.dims[last - 1];
    int64_t panels = packed->shape.dims[last - 1], most = SLABS_AT_ONCE * TW_SLAB_STEPS;
    float *values = call->scratch;
    for (int64_t item = begin; item < end; item++) {
        int64_t column = item % panels * TW_NARROW_COLUMNS;
        uint8_t *slab = (uint8_t *)packed->data + item * packed->shape.dims[last];
        for (int64_t start = 0; start < depth; start += most) {
            tw_block block = {tw_view_locate(weights, last, item / panels * depth + start) +
                                  column * weights->strides[last],
                              tw_min(most, depth - start), weights->strides[last - 1],
                              tw_min(TW_NARROW_COLUMNS, weights->shape.dims[last] - column),
                              weights->strides[last]};
            int64_t slabs = tw_div_up(block.rows, TW_SLAB_STEPS);
            if (block.rows * block.columns < slabs * SLAB_VALUES)
                memset(values, 0, (size_t)slabs * SLAB_VALUES * sizeof(float));
            tw_unpack_block(call->kernels, weights, block, 0,
                            (tw_floats){values, TW_NARROW_COLUMNS});
            for (int64_t i = 0; i < slabs; i++, slab += tw_slab_bytes(tw_narrow_format_of(dtype)))
                encode_slab(call->kernels, dtype, values + i * SLAB_VALUES, slab);
        }
    }
}

static const tw_task_def pack_task = {"pack weights", pack_panels};

tw_view tw_pack_narrow(tw_schedule *schedule, const tw_view *weights, tw_dtype dtype)
{
    tw_shape shape = weights->shape;
    int64_t last = shape.rank - 1, slabs = tw_div_up(shape.dims[last - 1], TW_SLAB_STEPS);
    shape.dims[last - 1] = tw_div_up(shape.dims[last], TW_NARROW_COLUMNS);
    shape.dims[last] = slabs * tw_slab_bytes(tw_narrow_format_of(dtype));
    tw_view operands[] = {
        *weights, tw_schedule_buffer(schedule, TW_BUFFER_TEMPORARY, (tw_type){TW_UINT8, shape})};
    tw_task task = {
        .def = &pack_task,
        .items = slabs ? tw_shape_count(&shape) / shape.dims[last] : 0,
        .state = &dtype,
        .state_size = sizeof dtype,
        .scratch_bytes = (size_t)SLABS_AT_ONCE * SLAB_VALUES * sizeof(float),
        .operands = operands,
        .input_count = 1,
        .output_count = 1,
    };
    tw_schedule_add(schedule, &task);
    return operands[1];
}
