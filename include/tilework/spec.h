/* What a card sees of a tensor. Zero is the default of every field but the dtype. */
#ifndef TILEWORK_SPEC_H
#define TILEWORK_SPEC_H

#include "tilework/types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tw_layout {
    TW_ROW_MAJOR = 0,
    TW_TILED,
} tw_layout;

typedef enum tw_buffer_type {
    TW_DRAM = 0,
    TW_L1,
    TW_L1_SMALL,
    TW_TRACE,
} tw_buffer_type;

typedef enum tw_memory_layout {
    TW_INTERLEAVED = 0,
    TW_HEIGHT_SHARDED,
    TW_WIDTH_SHARDED,
    TW_BLOCK_SHARDED,
} tw_memory_layout;

#define TW_MAX_GRID 16

/* Bit x of rows[y] is the core (x, y). */
typedef struct tw_core_set {
    uint16_t rows[TW_MAX_GRID];
} tw_core_set;

typedef struct tw_memory_config {
    tw_memory_layout layout;
    tw_buffer_type buffer;

    /* The shard spec. */
    tw_core_set cores;
    int64_t shard_height, shard_width; /* in elements */
    bool column_major;                 /* shards walk the cores along y first */

    /* Shards of any rank, dealt to the cores in turn. Their rows and columns are the shard above,
     * so use tw_memory_set_nd_shard. */
    tw_shape nd_shard;
    bool nd_on_grid; /* dealt as block shards are, instead */
    bool is_nd_only; /* no height, width or block sharding is the same */
} tw_memory_config;

typedef struct tw_spec {
    tw_dtype dtype;
    tw_shape shape; /* without padding */
    tw_layout layout;
    int32_t tile_height, tile_width; /* zero for 32 */
    tw_memory_config memory;
    bool transposed_tile; /* a card keeps each tile transposed; the host does not */
} tw_spec;

/* Makes `memory`, which has its cores already, ND-sharded. */
TW_API void tw_memory_set_nd_shard(tw_memory_config *memory, const tw_shape *shard);

/* Tiles round up the last two dimensions; row-major shards round up the last. */
TW_API tw_shape tw_spec_padded_shape(const tw_spec *spec);

#ifdef __cplusplus
}
#endif
#endif
