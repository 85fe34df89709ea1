/* The destination registers, and the steps from which api/compute.h builds its ops. A register
 * holds a tile row by row, as float32 or as 32-bit integers. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "metal/machine.h"
#include "tensor/block.h"

enum {
    SIDE = 32,
    FACE = TW_BLOCK_GROUP,
    GROUPS = TW_TILE_VALUES / FACE,
    GROUP_BITS = 6,
    DEST_TILES = 16,
    SPARES = 2,
    FRACTION_BITS = 23,
};

typedef enum content {
    CLEARED, /* zeros of any kind, which have not been written out */
    FLOATS,
    INTS,
    UNSIGNED_INTS,
} content;

typedef union tile_values {
    float floats[TW_TILE_VALUES];
    uint32_t words[TW_TILE_VALUES];
} tile_values;

typedef struct tile_register {
    tile_values *values;
    content *holds;
} tile_register;

/* Mathematics fills one half while the packer empties the other, unless there is only one. */
struct tw_registers {
    _Alignas(TW_CACHE_LINE) tile_values values[SPARES + DEST_TILES];
    content holds[SPARES + DEST_TILES];
    int32_t halves, half_size;
    int64_t commits, releases;
    bool is_acquired, is_awaited;
    uint32_t keep_a, keep_b; /* the bits of a product's operands that the fidelity uses */
};

tw_registers *tw_registers_create(const tw_metal_kernel *kernel)
{
    tw_registers *registers = aligned_alloc(TW_CACHE_LINE, sizeof *registers);
    if (!registers)
        return NULL;
    size_t front = offsetof(tw_registers, holds);
    memset((char *)registers + front, 0, sizeof *registers - front);
    registers->halves = kernel->full_dest ? 1 : 2;
    registers->half_size = DEST_TILES / registers->halves / (kernel->float32_dest ? 2 : 1);
    /* As in the built-in products, HiFi3 counts as HiFi4. */
    bool is_cut = kernel->fidelity >= TW_METAL_HIFI2;
    int bits_a = kernel->fidelity == TW_METAL_LOFI ? 4 : 9, bits_b = 6;
    registers->keep_a = UINT32_MAX << (is_cut ? FRACTION_BITS - bits_a : 0);
    registers->keep_b = UINT32_MAX << (is_cut ? FRACTION_BITS - bits_b : 0);
    return registers;
}

static tw_registers *registers_of(tw_instance *self)
{
    if (!self->registers)
        tw_fault(self,
                 "only a compute kernel can work on tiles; give it a ComputeConfigDescriptor");
    return self->registers;
}

/* On a card the two sides are threads of their own, so a wait may stand before its commit. */
void tw_tile_dest(uint32_t steps)
{
    tw_instance *self = tw_running;
    tw_registers *dest = registers_of(self);
    /* A spare release_dst, as one of upstream's examples has, passes on an empty half. */
    if (steps == (TW_DEST_COMMIT | TW_DEST_RELEASE) && !dest->is_acquired && !dest->is_awaited)
        return;
    if (steps & TW_DEST_ACQUIRE) {
        if (dest->is_acquired)
            tw_fault(self, "Deadlock: the registers are acquired already; tile_regs_commit or "
                           "release_dst is missing");
        if (dest->commits - dest->releases >= dest->halves)
            tw_fault(self, "Deadlock: no destination registers are free; tile_regs_release is "
                           "missing");
        dest->is_acquired = true;
    }
    if (steps & TW_DEST_WAIT) {
        if (dest->is_awaited)
            tw_fault(self, "the packer still has the last registers; tile_regs_release is missing");
        if (dest->commits + dest->is_acquired <= dest->releases)
            tw_fault(self, "Deadlock: it waits for registers that were never acquired");
        dest->is_awaited = true;
    }
    if (steps & TW_DEST_COMMIT) {
        if (!dest->is_acquired)
            tw_fault(self, "the registers were not acquired; tile_regs_acquire is missing");
        dest->is_acquired = false;
        dest->commits++;
    }
    if (steps & TW_DEST_RELEASE) {
        if (!dest->is_awaited)
            tw_fault(self, "the packer does not have the registers; tile_regs_wait is missing");
        dest->is_awaited = false;
        int64_t first = SPARES + dest->releases++ % dest->halves * dest->half_size;
        for (int64_t i = first; i < first + dest->half_size; i++)
            dest->holds[i] = CLEARED;
    }
}

void tw_registers_check_released(tw_instance *self)
{
    const tw_registers *dest = self->registers;
    if (dest && dest->releases + dest->is_awaited > dest->commits)
        tw_fault(self, "Deadlock: it ends without tile_regs_commit, for which the packer waits");
}

static tile_register find_register(tw_instance *self, int32_t tile, bool for_packer)
{
    tw_registers *dest = registers_of(self);
    int64_t index = SPARES + (int64_t)tile;
    if (tile >= dest->half_size || tile < -SPARES)
        tw_fault(self,
                 "destination register %d is outside the %d that there are; dst_full_sync_en "
                 "doubles them, and fp32_dest_acc_en halves them",
                 tile, dest->half_size);
    if (tile >= 0) {
        if (!(for_packer ? dest->is_awaited : dest->is_acquired))
            tw_fault(self, "it uses the destination registers without %s",
                     for_packer ? "tile_regs_wait" : "tile_regs_acquire");
        index += (for_packer ? dest->releases : dest->commits) % dest->halves * dest->half_size;
    }
    return (tile_register){&dest->values[index], &dest->holds[index]};
}

static tile_values *values_as(tw_instance *self, tile_register tile, bool as_ints)
{
    if (*tile.holds == CLEARED) {
        memset(tile.values, 0, sizeof *tile.values);
        *tile.holds = as_ints ? INTS : FLOATS;
    }
    if ((*tile.holds != FLOATS) != as_ints)
        tw_fault(self, "it needs %s, and the tile holds %s; convert it with typecast_tile",
                 as_ints ? "integers" : "floats", as_ints ? "floats" : "integers");
    return tile.values;
}

static float *floats_in(tw_instance *self, int32_t tile)
{
    return values_as(self, find_register(self, tile, false), false)->floats;
}

/* Where a tile's runs of 16 values lie in a circular buffer, in the order of a register. */
typedef struct stored_tile {
    tw_dtype dtype;
    uint64_t offset, size; /* bytes, from that end of the buffer */
    int64_t groups[GROUPS];
} stored_tile;

static void locate(tw_instance *self, tw_tile_place place, stored_tile *tile)
{
    const tw_cb *cb = tw_cb_of(self, place.cb);
    tile->dtype = cb->dtype;
    if (!place.width) {
        tile->offset = (uint64_t)place.tile * cb->page_size;
        tile->size = (uint64_t)tw_full_tile_bytes(cb->dtype);
        for (int64_t row = 0; row < SIDE; row++) {
            tile->groups[2 * row] = row / FACE * SIDE + row % FACE;
            tile->groups[2 * row + 1] = tile->groups[2 * row] + FACE;
        }
        return;
    }
    if (tw_dtype_is_block(cb->dtype))
        tw_fault(self, "circular buffer %u is %s, which exists only in tiles", place.cb,
                 tw_dtype_name(cb->dtype));
    uint64_t bytes = SIDE * (uint64_t)tw_dtype_size(cb->dtype), width = place.width;
    tile->offset = (place.tile / width * width * SIDE + place.tile % width) * bytes;
    tile->size = ((SIDE - 1) * width + 1) * bytes;
    for (int64_t group = 0; group < GROUPS; group++)
        tile->groups[group] = group / 2 * 2 * place.width + group % 2;
}

static void move_ints(const stored_tile *tile, uint8_t *data, tile_values *values, bool packs)
{
    const tw_dtype_traits *format = &tw_dtypes[tile->dtype];
    for (int64_t group = 0; group < GROUPS; group++) {
        uint32_t *words = values->words + group * FACE;
        uint8_t *codes = data + tile->groups[group] * FACE * format->bits / 8;
        int64_t wide[FACE];
        if (packs) {
            for (int i = 0; i < FACE; i++)
                wide[i] = words[i];
            format->from_ints(wide, FACE, codes, 1);
        } else {
            format->to_ints(codes, 1, FACE, wide);
            for (int i = 0; i < FACE; i++)
                words[i] = (uint32_t)wide[i];
        }
    }
}

static void move_tile(const tw_kernels *kernels, const stored_tile *tile, uint8_t *data,
                      tile_values *values, bool packs)
{
    const tw_format_kernels *format = tw_format_kernels_of(tile->dtype, kernels->formats);
    tw_groups groups = {data, tile->groups, GROUPS, GROUP_BITS, GROUPS};
    if (!format)
        move_ints(tile, data, values, packs);
    else if (packs)
        format->pack(values->floats, &groups);
    else
        format->unpack(&groups, values->floats);
}

/* The usual case, which also cuts the fraction. */
static void unpack_faces(const tw_kernels *kernels, tw_dtype dtype, uint8_t *data, uint32_t keep,
                         float *target)
{
    int32_t bits = tw_dtypes[dtype].bits;
    uint8_t *codes = data + (tw_dtype_is_block(dtype) ? GROUPS : 0);
    for (int64_t face = 0; face < 4; face++)
        kernels->unpack_face(&(tw_face){codes + face * FACE * FACE * bits / 8, data + face * FACE,
                                        0, FACE, bits, keep,
                                        target + face / 2 * FACE * SIDE + face % 2 * FACE, SIDE});
}

static void rearrange(const tw_kernels *kernels, tile_values *values, uint32_t flags)
{
    if (flags & TW_UNPACK_TRANSPOSED) {
        tile_values before = *values;
        kernels->transpose(
            &(tw_plain_block){before.floats, SIDE, SIDE, SIDE, values->floats, SIDE});
    }
    for (int row = 0; flags & TW_UNPACK_FIRST_COLUMN && row < SIDE; row++)
        for (int column = 1; column < SIDE; column++)
            values->words[row * SIDE + column] = values->words[(size_t)row * SIDE];
    for (size_t row = 1; flags & TW_UNPACK_FIRST_ROW && row < SIDE; row++)
        memcpy(values->words + row * SIDE, values->words, SIDE * sizeof(uint32_t));
}

static content content_of(tw_dtype dtype)
{
    return tw_dtype_is_float(dtype) ? FLOATS : dtype == TW_INT32 ? INTS : UNSIGNED_INTS;
}

void tw_tile_unpack(tw_tile_place source, int32_t tile, uint32_t flags)
{
    tw_instance *self = tw_running;
    const tw_kernels *kernels = self->core->machine->kernels;
    tile_register target = find_register(self, tile, false);
    const tw_cb *cb = tw_cb_of(self, source.cb);
    *target.holds = content_of(cb->dtype);
    if (*target.holds == FLOATS && !source.width) {
        uint32_t at = tw_cb_front_bytes(self, source.cb, (uint64_t)source.tile * cb->page_size,
                                        (uint64_t)tw_full_tile_bytes(cb->dtype));
        uint32_t keep = flags & TW_UNPACK_SOURCE_A   ? self->registers->keep_a
                        : flags & TW_UNPACK_SOURCE_B ? self->registers->keep_b
                                                     : UINT32_MAX;
        unpack_faces(kernels, cb->dtype, self->core->l1 + at, keep, target.values->floats);
    } else {
        stored_tile stored;
        locate(self, source, &stored);
        uint32_t at = tw_cb_front_bytes(self, source.cb, stored.offset, stored.size);
        move_tile(kernels, &stored, self->core->l1 + at, target.values, false);
    }
    rearrange(kernels, target.values, flags);
    self->core->has_progressed = true;
}

void tw_tile_pack(int32_t tile, tw_tile_place target, uint32_t flags)
{
    tw_instance *self = tw_running;
    const tw_kernels *kernels = self->core->machine->kernels;
    tile_register source = find_register(self, tile, true);
    if (flags & TW_PACK_NEXT)
        target.tile = tw_cb_of(self, target.cb)->packed++;
    stored_tile stored;
    locate(self, target, &stored);
    uint8_t *data = self->core->l1 + tw_cb_back_bytes(self, target.cb, stored.offset, stored.size);
    bool is_float = tw_dtype_is_float(stored.dtype);
    tile_values *values = values_as(self, source, !is_float), changed;

    if (flags & (TW_PACK_ADDS | TW_PACK_RELU)) {
        if (!is_float)
            tw_fault(self, "Tilework's packer adds and clamps only floats");
        changed = *values;
        values = &changed;
    }
    if (flags & TW_PACK_RELU)
        kernels->functions[TW_FN_RELU].floats(TW_TILE_VALUES,
                                              (const void *[]){values, values, values}, values);
    if (flags & TW_PACK_ADDS) {
        tile_values held;
        move_tile(kernels, &stored, data, &held, false);
        kernels->functions[TW_FN_ADD].floats(TW_TILE_VALUES, (const void *[]){values, &held, &held},
                                             values);
    }
    move_tile(kernels, &stored, data, values, true);
    self->core->has_progressed = true;
}

static void map_ints(tw_map *map, const tile_values *const *operands, bool is_unsigned,
                     tile_values *result)
{
    for (int first = 0; first < TW_TILE_VALUES; first += SIDE) {
        int64_t wide[TW_FN_MAX_ARITY][SIDE];
        for (int k = 0; k < TW_FN_MAX_ARITY; k++) {
            const uint32_t *words = operands[k]->words + first;
            for (int i = 0; i < SIDE; i++)
                wide[k][i] = is_unsigned ? (int64_t)words[i] : (int32_t)words[i];
        }
        map(SIDE, (const void *[]){wide[0], wide[1], wide[2]}, wide[0]);
        for (int i = 0; i < SIDE; i++)
            result->words[first + i] = (uint32_t)wide[0][i];
    }
}

void tw_tile_map(uint32_t function, int32_t tile, tw_tile_operand a, tw_tile_operand b,
                 tw_tile_operand c, uint32_t flags)
{
    tw_instance *self = tw_running;
    const tw_function *row = &self->core->machine->kernels->functions[function % TW_FN_COUNT];
    bool on_ints = flags & TW_MAP_INTS, is_unsigned = false;
    if (!(on_ints ? row->ints : row->floats))
        tw_fault(self, "%s is not defined for %s", row->name, on_ints ? "integers" : "floats");

    tw_tile_operand given[] = {a, b, c};
    tile_values constants[TW_FN_MAX_ARITY];
    const tile_values *operands[TW_FN_MAX_ARITY];
    for (int k = 0; k < TW_FN_MAX_ARITY; k++) {
        if (k > 0 && k >= row->arity) {
            operands[k] = operands[0];
        } else if (given[k].tile == TW_CONSTANT) {
            for (int i = 0; i < TW_TILE_VALUES; i++)
                constants[k].words[i] = given[k].bits;
            operands[k] = &constants[k];
        } else {
            tile_register operand = find_register(self, given[k].tile, false);
            operands[k] = values_as(self, operand, on_ints);
            is_unsigned |= *operand.holds == UNSIGNED_INTS;
        }
    }

    tile_register result = find_register(self, tile, false);
    if (on_ints) {
        map_ints(row->ints, operands, is_unsigned, result.values);
    } else {
        int64_t rows = flags & TW_MAP_LEFT_FACES ? SIDE : 1;
        int64_t length = flags & TW_MAP_LEFT_FACES  ? FACE
                         : flags & TW_MAP_TOP_FACES ? FACE * SIDE
                                                    : TW_TILE_VALUES;
        for (int64_t at = 0; at < rows * SIDE; at += SIDE)
            row->floats(length,
                        (const void *[]){operands[0]->floats + at, operands[1]->floats + at,
                                         operands[2]->floats + at},
                        result.values->floats + at);
    }
    *result.holds = !on_ints ? FLOATS : is_unsigned ? UNSIGNED_INTS : INTS;
}

/* Floats lose their fraction and saturate. */
void tw_tile_convert(int32_t tile, bool to_ints, bool is_unsigned)
{
    tile_register held = find_register(tw_running, tile, false);
    bool has_ints = *held.holds > FLOATS;
    tile_values *values = values_as(tw_running, held, has_ints);
    double low = is_unsigned ? 0 : INT32_MIN, high = is_unsigned ? UINT32_MAX : INT32_MAX;
    for (int i = 0; has_ints != to_ints && i < TW_TILE_VALUES; i++) {
        uint32_t word = values->words[i];
        if (to_ints)
            values->words[i] = (uint32_t)(int64_t)fmin(fmax(values->floats[i], low), high);
        else
            values->floats[i] = is_unsigned ? (float)word : (float)(int32_t)word;
    }
    *held.holds = !to_ints ? FLOATS : is_unsigned ? UNSIGNED_INTS : INTS;
}

#define FOUR_ROWS(first)                                                                           \
    (first) * SIDE, ((first) + 1) * SIDE, ((first) + 2) * SIDE, ((first) + 3) * SIDE
static const int64_t row_starts[SIDE] = {FOUR_ROWS(0L),  FOUR_ROWS(4L),  FOUR_ROWS(8L),
                                         FOUR_ROWS(12L), FOUR_ROWS(16L), FOUR_ROWS(20L),
                                         FOUR_ROWS(24L), FOUR_ROWS(28L)};

void tw_tile_multiply(int32_t tile)
{
    tw_instance *self = tw_running;
    const tw_kernels *kernels = self->core->machine->kernels;
    const float *left = floats_in(self, TW_SPARE_A), *right = floats_in(self, TW_SPARE_B);
    float *sums = floats_in(self, tile);
    int64_t columns = tw_min(kernels->panel_columns, SIDE);
    uint64_t mode = tw_cpu_flush_denormals();
    for (int64_t first = 0; first < SIDE; first += columns)
        kernels->gemm(&(tw_gemm_panel){
            .input = left,
            .row_starts = row_starts,
            .rows = SIDE,
            .columns = columns,
            .depth = {.outer = 1, .inner = 1, .length = SIDE},
            .weights = right + first,
            .weight_step = SIDE,
            .sums = {NULL, sums + first, sums + first, SIDE, SIDE, -INFINITY, INFINITY},
            .prefetch = right,
        });
    tw_cpu_restore_float_mode(mode);
}

void tw_tile_reduce(int32_t tile, uint32_t flags)
{
    tw_instance *self = tw_running;
    const tw_kernels *kernels = self->core->machine->kernels;
    const float *values = floats_in(self, TW_SPARE_A);
    float scale = floats_in(self, TW_SPARE_B)[0], folded[SIDE], total;
    tw_fn fn = flags & TW_REDUCE_MAXIMUM ? TW_FN_MAXIMUM : TW_FN_ADD;
    bool goes_down = !(flags & TW_REDUCE_ROWS), is_whole = !goes_down && flags & TW_REDUCE_COLUMNS;
    for (int i = 0; i < SIDE; i++)
        folded[i] = fn == TW_FN_ADD ? 0 : -INFINITY;
    kernels->fold_rows(&(tw_fold){{values, SIDE, SIDE, SIDE}, fn, goes_down, NULL, folded});
    if (is_whole) {
        kernels->fold_rows(&(tw_fold){{folded, 1, SIDE, SIDE}, fn, false, NULL, &total});
        folded[0] = total * scale;
    }

    bool is_first = *find_register(self, tile, false).holds == CLEARED;
    float *results = floats_in(self, tile);
    for (size_t i = 0; i < (is_whole ? 1 : SIDE); i++) {
        float *result = &results[goes_down ? i : i * SIDE], value = folded[i] * scale;
        *result = is_first ? value : fn == TW_FN_ADD ? *result + value : fmaxf(*result, value);
    }
}

double tw_tile_peek(uint32_t index, uint32_t tile, bool at_back, uint32_t row, uint32_t column)
{
    tw_instance *self = tw_running;
    stored_tile stored;
    locate(self, (tw_tile_place){index, tile}, &stored);
    uint64_t at = tw_cb_address(index, at_back) % TW_WINDOW_BYTES + stored.offset;
    if (row >= SIDE || column >= SIDE || at + stored.size > tw_cb_end(&self->core->cbs[index]))
        tw_fault(self, "the slice lies outside its tile or outside circular buffer %u", index);
    tw_check_landed(self, (uint32_t)at, stored.size, "prints");
    tile_values values;
    move_tile(self->core->machine->kernels, &stored, self->core->l1 + at, &values, false);
    uint32_t word = values.words[row * SIDE + column];
    if (content_of(stored.dtype) == FLOATS)
        return values.floats[row * SIDE + column];
    return stored.dtype == TW_INT32 ? (double)(int32_t)word : (double)word;
}
