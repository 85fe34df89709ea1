/* The arithmetic of specs: padding, pages and shards. */
#ifndef TW_TENSOR_SPEC_H
#define TW_TENSOR_SPEC_H

#include "tensor/cores.h"
#include "tensor/view.h"

#define TW_TILE_SIZE ((int64_t)32)
#define TW_BUFFER_TYPE_COUNT (TW_TRACE + 1)

/* Upstream's names, indexed by value and ended by NULL. */
extern const char *const tw_layout_names[];
extern const char *const tw_buffer_type_names[];
extern const char *const tw_memory_layout_names[];

/* A tensor as a card stores it: all leading dimensions become rows. Padding is included. */
typedef struct tw_matrix {
    int64_t height, width;
} tw_matrix;

/* A page is a tile, a row, or a row of a shard. */
typedef struct tw_pages {
    int64_t size, count;
    int64_t shard_count; /* cores that hold as many pages each; zero if interleaved */
} tw_pages;

static inline bool tw_memory_is_sharded(const tw_memory_config *memory)
{
    return memory->layout != TW_INTERLEAVED;
}

/* A sharded config may leave the shard spec for an op to choose. */
static inline bool tw_memory_has_shard_spec(const tw_memory_config *memory)
{
    return memory->shard_width != 0;
}

bool tw_memory_equal(const tw_memory_config *a, const tw_memory_config *b);

/* Whether a card has the format at all. */
bool tw_dtype_is_on_cards(tw_dtype dtype);

/* The bytes of a 32x32 tile. */
static inline int64_t tw_full_tile_bytes(tw_dtype dtype)
{
    return tw_tile_bytes(dtype, TW_FULL_TILE);
}

/* Everything below assumes a checked spec, except that the shard spec may still be missing. */
TW_MUST_USE tw_status tw_spec_check(const tw_spec *spec, tw_error *err);

static inline tw_type tw_spec_type(const tw_spec *spec)
{
    return (tw_type){spec->dtype, spec->shape};
}

/* 1 by 1 for a row-major spec: the unit to which rows and columns are rounded up. */
tw_tile tw_spec_unit(const tw_spec *spec);

tw_matrix tw_spec_matrix(const tw_spec *spec);
tw_pages tw_spec_pages(const tw_spec *spec);

/* Of the one block that holds the tensor on the host. Shards add nothing to it. */
int64_t tw_spec_storage_bytes(const tw_spec *spec);
tw_view tw_spec_view(const tw_spec *spec, void *storage);

/* Gives a sharded spec the even shards that cover it on `cores`. */
void tw_spec_spread(tw_spec *spec, const tw_core_set *cores);

/* float32 [1, 3, 224, 224] TILE */
tw_text tw_spec_text(const tw_spec *spec);

#endif
