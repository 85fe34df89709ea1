/* A softmax that sees its row one stretch at a time. */
#include "kernels/per_isa.h"
#include "kernels/vec_math.h"

/* Scales and masks the scores in place. May pass over a NaN, which reaches the sum anyway. */
static float largest_logit(const tw_score_run *run, float largest)
{
    tw_vf lanes = tw_vf_splat(largest);
    for (int64_t i = 0, left = run->count; left > 0; i += TW_LANES, left -= TW_LANES) {
        tw_vf logits = tw_vf_load_up_to(run->scores + i, left) * run->scale;
        if (run->mask)
            logits += tw_vf_load_up_to(run->mask + i, left);
        tw_vf_store_up_to(run->scores + i, logits, left);
        if (left >= TW_LANES)
            lanes = tw_vf_at_least(lanes, logits);
        else
            for (int lane = 0; lane < left; lane++)
                largest = logits[lane] > largest ? logits[lane] : largest;
    }
    for (int lane = 0; lane < TW_LANES; lane++)
        largest = lanes[lane] > largest ? lanes[lane] : largest;
    return largest;
}

float PER_ISA(tw_softmax_step)(const tw_score_run *run, tw_running_softmax *row)
{
    float largest = largest_logit(run, row->largest);
    float shift = largest == -INFINITY ? 0 : largest;
    float factor = row->largest == largest ? 1 : expf(row->largest - shift);
    tw_vf lanes = {0};
    float sum = 0;
    for (int64_t i = 0, left = run->count; left > 0; i += TW_LANES, left -= TW_LANES) {
        tw_vf terms = tw_vf_exp(tw_vf_load_up_to(run->scores + i, left) - shift);
        tw_vf_store_up_to(run->scores + i, (tw_vf)((tw_vu)terms & run->keep), left);
        if (left >= TW_LANES)
            lanes += terms;
        else
            for (int lane = 0; lane < left; lane++)
                sum += terms[lane];
    }
    for (int lane = 0; lane < TW_LANES; lane++)
        sum += lanes[lane];
    *row = (tw_running_softmax){largest, row->sum * factor + sum};
    return factor;
}
