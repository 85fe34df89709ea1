/* The header of upstream's .tensorbin files. A file is the header's size in eight bytes, the
 * header, and the values: padded, in the card's format and layout, chip after chip. */
#ifndef TW_TTNN_TENSORBIN_H
#define TW_TTNN_TENSORBIN_H

#include "base/flatbuffer.h"
#include "tensor/spec.h"
#include "tilework/mesh.h"

typedef struct tw_tensorbin {
    tw_spec spec;
    tw_matrix alignment;    /* the last two dimensions are padded to multiples of it */
    tw_shape prepared_from; /* as in tw_tensor_buffer; a field of our own, which upstream skips */
    uint64_t size;          /* of one chip's values */

    /* Where the values of each chip lie, from the end of the header. Chips may share theirs. */
    tw_shape mesh_shape;
    uint64_t offsets[TW_MAX_CHIPS];
} tw_tensorbin;

#define TW_NO_SHARD UINT64_MAX

/* `flat` is empty. It is broken afterwards if it was too small. */
void tw_tensorbin_encode(const tw_tensorbin *header, tw_flat *flat);

/* Trusts nothing. The spec is checked; the offsets and the size are the caller's to check. */
TW_MUST_USE tw_status tw_tensorbin_decode(tw_flat *flat, tw_tensorbin *out_header, tw_error *err);

#endif
