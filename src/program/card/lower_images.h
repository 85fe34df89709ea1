/* Lowerings of transposed convolutions (lower_window.c) and of a batch norm's sums. */
#ifndef TW_PROGRAM_CARD_LOWER_IMAGES_H
#define TW_PROGRAM_CARD_LOWER_IMAGES_H

#include "program/card/builder.h"

tw_lowering tw_lower_conv_transpose2d, tw_lower_channel_moments, tw_lower_channel_gradient_sums;

#endif
