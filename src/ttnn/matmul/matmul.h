/* The stages of ttnn.matmul, which the other products of this folder use too. */
#ifndef TW_TTNN_MATMUL_H
#define TW_TTNN_MATMUL_H

#include "ttnn/matmul/blocking.h"
#include "ttnn/products.h"

#define TW_MATMUL_OPTIONS                                                                          \
    "MemoryConfig? memory_config=None, DataType? dtype=None, "                                     \
    "ComputeKernelConfig? compute_kernel_config=None, Grid? core_grid=None, "                      \
    "Tile? output_tile=None, Tensor? optional_output_tensor=None"
#define TW_MATMUL_SUB_DEVICE "Unsupported global_cb=None, size[]? sub_device_id=None"

typedef struct tw_multiplication {
    tw_view views[TW_PRODUCT_BIAS + 1]; /* of matrices */
    tw_product product;
    tw_spec result;
} tw_multiplication;

/* Reads the operands of these names, and all of the result but its shape. */
TW_MUST_USE tw_status tw_matmul_read(tw_call *call, const char *a, const char *b,
                                     tw_multiplication *out_job);

#endif
