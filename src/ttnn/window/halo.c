/* Positions count pixels through all the padded images. */
#include "ttnn/window/halo.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"

static int64_t window_start(const tw_sliding *sliding, int64_t output)
{
    const int64_t *stride = sliding->window.stride;
    int64_t x = output % sliding->output[1], line = output / sliding->output[1];
    int64_t y = line % sliding->output[0], image = line / sliding->output[0];
    return (image * tw_sliding_padded_side(sliding, 0) + y * stride[0]) *
               tw_sliding_padded_side(sliding, 1) +
           x * stride[1];
}

/* The positions that `count` outputs from `first` on read. */
static tw_span reach_of(const tw_sliding *sliding, int64_t first, int64_t count)
{
    int64_t last = tw_min(first + count, tw_sliding_output_rows(sliding)) - 1;
    int64_t start = window_start(sliding, first);
    int64_t window =
        (tw_window_extent(&sliding->window, 0) - 1) * tw_sliding_padded_side(sliding, 1) +
        tw_window_extent(&sliding->window, 1);
    return (tw_span){start, window_start(sliding, last) - start + window};
}

tw_spec tw_halo_spec(const tw_sliding *sliding, const tw_spec *input, int64_t outputs_per_core)
{
    tw_matrix shard = {0, input->memory.shard_width};
    for (int64_t first = 0; first < tw_sliding_output_rows(sliding); first += outputs_per_core)
        shard.height = tw_max(shard.height, reach_of(sliding, first, outputs_per_core).size);
    tw_split split = tw_split_of(&input->memory);
    tw_matrix size = {shard.height * split.pixel_cores, shard.width * split.channel_cores};
    return tw_split_spec(&split, tw_row_major_dtype(input->dtype), TW_ROW_MAJOR, size, shard);
}

/* Positions that all hold padding, or else neighbouring pixels of the input. */
typedef struct run {
    int64_t pixel; /* the first, or -1 for padding */
    int64_t length;
} run;

static run run_on_axis(const tw_sliding *sliding, int axis, int64_t position)
{
    int64_t inside = position - sliding->window.pad_before[axis], step = sliding->gaps[axis] + 1;
    if (inside < 0)
        return (run){-1, -inside};
    if (inside >= tw_sliding_spread_side(sliding, axis))
        return (run){-1, tw_sliding_padded_side(sliding, axis) - position};
    if (inside % step)
        return (run){-1, step - inside % step};
    return (run){inside / step, step > 1 ? 1 : sliding->input[axis] - inside};
}

/* It ends with the row at the latest. */
static run run_at(const tw_sliding *sliding, int64_t position)
{
    int64_t height = tw_sliding_padded_side(sliding, 0), width = tw_sliding_padded_side(sliding, 1);
    int64_t line = position / width, y = run_on_axis(sliding, 0, line % height).pixel;
    if (y < 0)
        return (run){-1, width - position % width};
    run along = run_on_axis(sliding, 1, position % width);
    if (along.pixel >= 0)
        along.pixel += (line / height * sliding->input[0] + y) * sliding->input[1];
    return along;
}

/* A run of pixels that one core sends to another, or to itself. */
typedef struct transfer {
    int64_t source, order, target; /* sorted by these */
    int64_t block;                 /* of 32 pixels of the source's shard */
} transfer;

typedef struct traffic {
    transfer *transfers;
    size_t count, capacity;
    int64_t most_fills; /* runs of padding in one core's halo */
    int64_t cores_across;
} traffic;

/* Tiles are sent as they are untiled, block by block; rows go to one core after the other. */
static bool list_transfers(const tw_sliding *sliding, const tw_spec *input, int64_t target,
                           tw_span reach, traffic *all)
{
    bool is_tiled = input->layout == TW_TILED;
    int64_t shard = input->memory.shard_height, piece = is_tiled ? TW_TILE_SIZE : shard;
    int64_t fills = 0, next_pixel = -2;
    for (int64_t at = reach.address; at < reach.address + reach.size;) {
        run here = run_at(sliding, at);
        if (here.pixel < 0) {
            fills += next_pixel != -1;
            next_pixel = -1;
            at += here.length;
            continue;
        }
        if (here.pixel != next_pixel || here.pixel % piece == 0) {
            if (!tw_reserve((void *)&all->transfers, &all->capacity, all->count + 1,
                            sizeof(transfer)))
                return false;
            int64_t source = here.pixel / shard;
            /* The same tiles go to their targets column by column. */
            int64_t order =
                is_tiled ? here.pixel * TW_MAX_GRID + target % all->cores_across : source != target;
            all->transfers[all->count++] =
                (transfer){source, order, target, here.pixel % shard / TW_TILE_SIZE};
        }
        int64_t length = tw_min(here.length, piece - here.pixel % piece);
        next_pixel = here.pixel + length;
        at += length;
    }
    all->most_fills = tw_max(all->most_fills, fills);
    return true;
}

static int compare_transfers(const void *left, const void *right)
{
    const transfer *a = left, *b = right;
    int64_t difference = a->source != b->source ? a->source - b->source
                         : a->order != b->order ? a->order - b->order
                                                : a->target - b->target;
    return (difference > 0) - (difference < 0);
}

/* A core's two processors share its transfers. The table of each has a count, and three entries for
 * each transfer and for each change of target. */
static void size_gather_tables(const traffic *all, bool is_tiled, int64_t out_entries[2])
{
    out_entries[0] = out_entries[1] = 1;
    for (size_t first = 0, i = 0; first < all->count; first = i) {
        int64_t entries[2] = {1, 1}, targets[2] = {-1, -1};
        for (; i < all->count && all->transfers[i].source == all->transfers[first].source; i++) {
            const transfer *next = &all->transfers[i];
            int64_t turn = (is_tiled ? next->block : (int64_t)(i - first)) % 2;
            entries[turn] += targets[turn] == next->target ? 3 : 6;
            targets[turn] = next->target;
            out_entries[turn] = tw_max(out_entries[turn], entries[turn]);
        }
    }
}

static tw_status size_tables(tw_call *call, const tw_sliding *sliding, const tw_spec *input,
                             int64_t outputs_per_core, int64_t out_entries[TW_MOST_TABLES])
{
    bool by_height = input->memory.layout == TW_HEIGHT_SHARDED;
    traffic all = {.cores_across = by_height ? call->device->ledger.card.grid.x : 1};
    bool listed = true;
    for (int64_t first = 0; listed && first < tw_sliding_output_rows(sliding);
         first += outputs_per_core)
        listed = list_transfers(sliding, input, first / outputs_per_core,
                                reach_of(sliding, first, outputs_per_core), &all);
    if (all.count > 0)
        qsort(all.transfers, all.count, sizeof(transfer), compare_transfers);
    out_entries[0] = all.most_fills / 2 * 2 + 2;
    out_entries[1] = tw_round_up(all.most_fills, 2) + 2;
    size_gather_tables(&all, input->layout == TW_TILED, &out_entries[2]);
    free(all.transfers);
    return listed ? TW_OK : tw_fail_no_memory(call->err);
}

tw_status tw_replay_halo(tw_call *call, const tw_sliding *sliding, const tw_spec *input,
                         int64_t outputs_per_core, bool tables_in_dram, tw_tensor **out_halo)
{
    tw_spec spec = tw_halo_spec(sliding, input, outputs_per_core);
    TW_TRY(tw_call_create(call, &spec, out_halo));
    tw_digest key = tw_replay_key(tables_in_dram ? "halo from DRAM" : "halo", input, &spec);
    key = tw_digest_add(key, sliding, sizeof *sliding);

    /* Only a real card's L1 bounds the work of sizing the tables. */
    tw_index_tables tables = {.rows_in_dram =
                                  tables_in_dram ? tw_split_of(&spec.memory).pixel_cores : 0};
    if (!tw_program_is_cached(call, key) && call->device->ledger.card.l1_size != TW_UNLIMITED)
        TW_TRY(size_tables(call, sliding, input, outputs_per_core, tables.entries));

    int64_t width = spec.memory.shard_width;
    tw_circular_buffers buffers = {.cores = spec.memory.cores,
                                   .cure = "use fewer images at once, or a row-major input"};
    for (int processor = 0; processor < 2; processor++) {
        tw_circular_buffers_add(&buffers, "padding", width * tw_dtype_size(spec.dtype));
        if (input->layout == TW_TILED)
            tw_circular_buffers_add(&buffers, "untiled input",
                                    2 * width / TW_TILE_SIZE * tw_full_tile_bytes(spec.dtype));
    }
    return tw_replay_program(call, key, &buffers, &tables);
}

/* How many of the outputs after `first`, up to `last`, do not follow their neighbour by a stride.
 */
static int64_t jumps_between(const tw_sliding *sliding, int64_t first, int64_t last)
{
    int64_t line = sliding->output[1], image = sliding->output[0] * line;
    int64_t images = last / image - first / image, lines = last / line - first / line - images;
    int64_t stride = sliding->window.stride[1];
    return lines * (window_start(sliding, line) - window_start(sliding, line - 1) != stride) +
           images * (window_start(sliding, image) - window_start(sliding, image - 1) != stride);
}

int64_t tw_window_table_entries(const tw_sliding *sliding, int64_t outputs_per_core,
                                const int64_t blocks[2])
{
    /* Past this many, a core's outputs would not fit any card. */
    const int64_t most_counted = 1 << 17;
    int64_t outputs = tw_sliding_output_rows(sliding), longest = 0;
    for (int64_t first = 0; first < outputs; first += outputs_per_core) {
        int64_t end = tw_min(first + tw_min(outputs_per_core, most_counted), outputs), entries = 0;
        for (int64_t at = first, turn = 0; at < end; at += blocks[turn], turn ^= 1)
            if (blocks[turn])
                entries += 4 + 2 * jumps_between(sliding, at, tw_min(at + blocks[turn], end) - 1);
        longest = tw_max(longest, entries);
    }
    return longest;
}
