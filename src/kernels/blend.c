/* Weighted sums of pixels, vectorised over channels. */
#include "kernels/per_isa.h"

TW_INLINE void blend_pixels(const tw_blend *blend, int64_t count)
{
    for (int64_t channel = 0; channel < blend->channels; channel += TW_LANES) {
        int64_t left = blend->channels - channel;
        tw_vf sum = tw_vf_splat(0);
        for (int64_t i = 0; i < count; i++)
            sum += tw_vf_load_up_to(blend->pixels[i] + channel, left) * blend->weights[i];
        tw_vf_store_up_to(blend->result + channel, sum, left);
    }
}

void PER_ISA(tw_blend_pixels)(const tw_blend *blend)
{
    /* A copy, which the stores cannot change, stays in registers. */
    tw_blend own = *blend;
    if (own.count == TW_BLEND_PIXELS)
        blend_pixels(&own, TW_BLEND_PIXELS);
    else
        blend_pixels(&own, own.count);
}
