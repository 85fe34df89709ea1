/* A tensor as the text that upstream prints. */
#ifndef TW_DEVICE_PRINT_H
#define TW_DEVICE_PRINT_H

#include "device/tensor.h"

typedef struct tw_print_options {
    int edge_items; /* shown at each end of an axis; negative for all */
    int precision;
    int scientific; /* 0 or 1; negative lets the range of the values decide */
} tw_print_options;

/* Takes the device's lock. Free *out_text with free(). */
TW_MUST_USE tw_status tw_tensor_print(tw_tensor *tensor, const tw_print_options *options,
                                      char **out_text, tw_error *err);

#endif
