/* Folding moves each stride-sized patch of the padded images into the channels. The patch is the
 * stride of the window in `images`, and the padding is that window's too. */
#ifndef TW_TTNN_FOLD_H
#define TW_TTNN_FOLD_H

#include "ttnn/window/sliding.h"

tw_spec tw_folded_spec(const tw_sliding *images, const tw_spec *input, tw_grid grid);

/* Charges the programs and their temporaries. The result has no values yet. If
 * `input` is a temporary, it is freed. */
TW_MUST_USE tw_status tw_replay_fold(tw_call *call, const tw_sliding *images, tw_tensor *input,
                                     tw_tensor **out_result);

#endif
