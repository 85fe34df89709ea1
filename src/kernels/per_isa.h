/* What the files of one instruction set share. */
#ifndef TW_KERNELS_PER_ISA_H
#define TW_KERNELS_PER_ISA_H

#include "kernels/kernels.h"
#include "kernels/narrow.h"
#include "kernels/vec.h"

/* PER_ISA(tw_gemm) is tw_gemm_avx2 in the AVX2 build. */
#define PER_ISA(name) PER_ISA_EXPAND(name, TW_ISA)
#define PER_ISA_EXPAND(name, isa) PER_ISA_JOIN(name, isa)
#define PER_ISA_JOIN(name, isa) name##_##isa

/* A tile of sums, a row of weights and one input value fill the registers. */
#define PANEL_VECTORS (TW_REGISTERS == 32 ? 4 : 2)

/* Wider groups of channels are better off as matrix products. */
#define WIDEST_GROUP (TW_LANES < 8 ? TW_LANES : 8)

extern const tw_function PER_ISA(tw_functions)[TW_FN_COUNT];
extern const tw_format_kernels PER_ISA(tw_formats)[TW_GROUP_FORMAT_COUNT];
void PER_ISA(tw_gemm)(const tw_gemm_panel *panel);
void PER_ISA(tw_multiply_dots)(const tw_dots *dots);
extern const tw_narrow_kernels PER_ISA(tw_narrow)[TW_NARROW_FORMAT_COUNT];
void PER_ISA(tw_copy_float32)(const tw_plain_block *block);
void PER_ISA(tw_widen_bfloat16)(const tw_plain_block *block);
void PER_ISA(tw_widen_float16)(const tw_plain_block *block);
void PER_ISA(tw_transpose)(const tw_plain_block *whole);
void PER_ISA(tw_unpack_face)(const tw_face *face);
void PER_ISA(tw_spread_column)(const tw_plain_block *whole);
void PER_ISA(tw_unpack_mask)(int64_t count, const uint8_t *restrict mask, float *restrict values);
void PER_ISA(tw_pack_mask)(int64_t count, const float *restrict values, uint8_t *restrict mask);
void PER_ISA(tw_spread_face)(float *face, int64_t rows, bool first_row, bool first_column);
float PER_ISA(tw_softmax_step)(const tw_score_run *given, tw_running_softmax *row);
void PER_ISA(tw_score_gradients)(const tw_score_run *given, float log_sum, float mean_gradient,
                                 float *gradients);
void PER_ISA(tw_scale)(int64_t count, float factor, const float *x, float *y);
bool PER_ISA(tw_all_below)(int64_t count, const float *x, float bound);
void PER_ISA(tw_dot_rows)(const tw_float_rows *rows, const float *x, float *results);
void PER_ISA(tw_add_rows)(const tw_float_rows *rows, const float *weights, float *sums);
void PER_ISA(tw_fold_rows)(const tw_fold *fold);
void PER_ISA(tw_depthwise)(const tw_depthwise_row *row);
void PER_ISA(tw_depthwise_3x3)(const tw_depthwise_row *row);
void PER_ISA(tw_winograd_input)(const tw_winograd_patch *patch);
bool PER_ISA(tw_winograd_output)(const tw_winograd_tile *tile);
void PER_ISA(tw_winograd_weights)(const tw_winograd_run *run, int64_t column);
void PER_ISA(tw_winograd_gradient)(const tw_winograd_gradient *tile);
void PER_ISA(tw_winograd_taps)(const tw_winograd_run *run);
void PER_ISA(tw_outer_products)(const tw_outer_products *products);
void PER_ISA(tw_column_sums)(const tw_column_sums *block);
void PER_ISA(tw_find_maxima)(const tw_pool_window *window, const tw_pool_places *places);
void PER_ISA(tw_blend_pixels)(const tw_blend *blend);
void PER_ISA(tw_max_pool)(const tw_pool_window *window);
void PER_ISA(tw_average_pool)(const tw_pool_window *window);
void PER_ISA(tw_softmax)(int64_t count, const float *x, float *y, bool take_log, bool is_safe);
void PER_ISA(tw_softmax_backward)(int64_t count, const float *gradient, const float *y,
                                  float *result, bool took_log);
tw_row_statistics PER_ISA(tw_normalize)(const tw_normal_row *row);
void PER_ISA(tw_normalize_backward)(const tw_normal_gradient *job);
void PER_ISA(tw_shuffle_rows)(int64_t rows, int64_t row_bytes, const uint8_t *pattern,
                              const uint8_t *from, uint8_t *to);

#endif
