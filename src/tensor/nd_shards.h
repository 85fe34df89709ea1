/* The arithmetic of shards that have any rank. */
#ifndef TW_TENSOR_ND_SHARDS_H
#define TW_TENSOR_ND_SHARDS_H

#include "tensor/spec.h"

/* An op that resizes the rows and columns of a shard thereby drops its ND shape. */
bool tw_memory_has_nd_shard(const tw_memory_config *memory);

static inline bool tw_memory_is_nd(const tw_memory_config *memory)
{
    return memory->is_nd_only && tw_memory_has_nd_shard(memory);
}

/* Makes ND shards height, width or block shards if those would hold the same values on each core.
 * Takes any spec. */
void tw_nd_settle(tw_spec *spec);

/* What tw_spec_check asks of ND shards alone. */
TW_MUST_USE tw_status tw_nd_check(const tw_spec *spec, tw_error *err);

/* Of any sharded spec: those that hold values. */
int64_t tw_nd_shard_count(const tw_spec *spec);

/* A sharded tensor and its shard in pages, with as few axes as address them alike. */
void tw_nd_page_shapes(const tw_spec *spec, tw_shape *out_tensor, tw_shape *out_shard);

#endif
