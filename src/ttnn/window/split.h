/* How the pixels and the channels of images are shared out over the cores. */
#ifndef TW_TTNN_SPLIT_H
#define TW_TTNN_SPLIT_H

#include "ttnn/call.h"

#define TW_FACE_SIZE ((int64_t)16)
#define TW_TILE_UNIT ((tw_matrix){TW_TILE_SIZE, TW_TILE_SIZE})

static inline bool tw_is_image_scheme(int scheme)
{
    return scheme == TW_HEIGHT_SHARDED || scheme == TW_WIDTH_SHARDED || scheme == TW_BLOCK_SHARDED;
}

static inline bool tw_has_image_shards(const tw_spec *spec)
{
    return tw_is_image_scheme(spec->memory.layout) && tw_memory_has_shard_spec(&spec->memory) &&
           !spec->memory.is_nd_only;
}

typedef struct tw_split {
    tw_memory_layout scheme;
    bool column_major;
    int64_t pixel_cores, channel_cores;
    tw_core_set cores;
} tw_split;

typedef struct tw_split_request {
    tw_memory_layout scheme;
    bool column_major;
    int64_t pixels, in_channels, out_channels;
    tw_matrix unit;     /* of the output's shards */
    int64_t block_unit; /* of the input's channels, when block sharded */
    int64_t step;       /* each core takes a multiple of this many units of pixels; 0 is 1 */
    bool pads_channels; /* otherwise each core has an equal share of them */
} tw_split_request;

/* The most cores that leave none idle. */
tw_split tw_split_choose(const tw_split_request *request, tw_grid grid);

/* The same pixels on each row of cores, with the channels shared out anew in tiles. */
tw_split tw_split_channels(const tw_split *split, int64_t channels, tw_grid grid);

tw_split tw_split_of(const tw_memory_config *memory);
bool tw_split_equal(const tw_split *a, const tw_split *b);

/* [1, 1, rows, channels] in L1 shards whose sides are multiples of `unit`. */
tw_spec tw_split_spec(const tw_split *split, tw_dtype dtype, tw_layout layout, tw_matrix size,
                      tw_matrix unit);

/* Equal shares of `bands` bands of rows, on the most cores that divide the bands. */
tw_memory_config tw_split_bands(int64_t bands, tw_matrix band, tw_grid grid);

#endif
