/* What the rows on images share. PyTorch has channels first and the primitives have them last, so
 * each is wrapped in permutes, which a pass cancels. One spatial axis is an image of height 1. */
#ifndef TW_GRAPH_ATEN_WINDOWS_H
#define TW_GRAPH_ATEN_WINDOWS_H

#include "graph/aten/aten.h"

typedef struct aten_image {
    tw_value value; /* [N, H, W, C] */
    int64_t axes;
    bool has_batch;
} aten_image;

aten_image aten_channels_last(tw_builder *builder, tw_value x, int64_t axes);
tw_value aten_channels_first(tw_builder *builder, const aten_image *input, tw_value result);

/* [N, C, ...] to [N, ..., C] and back, for any rank from 2. */
tw_value aten_channels_to_end(tw_builder *builder, tw_value x);
tw_value aten_channels_from_end(tw_builder *builder, tw_value x);

/* `pair` holds the defaults, and keeps the one for the height if there is a single axis. */
void aten_read_pair(const aten_call *call, const char *name, const aten_image *input,
                    int64_t pair[2]);

/* The window's size and dilation have been read. */
void aten_read_padding(const aten_call *call, const aten_image *input, tw_window *window);

/* The row's function is TW_FN_ADD for an average. */
tw_pool2d_params aten_read_pool(const aten_call *call, const aten_image *input);

#endif
