/* The header of upstream's .tensorbin files. A file is the header's size in eight bytes, the
 * header, and the values: padded, in the card's format and layout, and not split into shards. */
#ifndef TW_TTNN_TENSORBIN_H
#define TW_TTNN_TENSORBIN_H

#include "base/flatbuffer.h"
#include "tensor/spec.h"

typedef struct tw_tensorbin {
    tw_spec spec;
    tw_matrix alignment;    /* the last two dimensions are padded to multiples of it */
    tw_shape prepared_from; /* as in tw_tensor_buffer; a field of our own, which upstream skips */
    uint64_t offset, size;  /* of the values, from the end of the header */
} tw_tensorbin;

/* `flat` is empty. It is broken afterwards if it was too small. */
void tw_tensorbin_encode(const tw_tensorbin *header, tw_flat *flat);

/* Trusts nothing. The spec is checked; the offset and the size are the caller's to check. */
TW_MUST_USE tw_status tw_tensorbin_decode(tw_flat *flat, tw_tensorbin *out_header, tw_error *err);

#endif
