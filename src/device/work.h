/* The arithmetic that an op cannot do without, whatever its kernels: the base of a roofline. */
#ifndef TW_DEVICE_WORK_H
#define TW_DEVICE_WORK_H

#include <stdint.h>

struct tw_op_def;
struct tw_op_args;
struct tw_shape;

typedef struct tw_work {
    double flops;        /* of products alone; two for each multiply-add */
    int64_t values_read; /* of the largest operand that is certainly read whole */
    int phases;          /* of the matrix unit: 1 for LoFi to 4 for HiFi4; 0 if not known */
    int64_t received;    /* bytes, from the other chips of a mesh */
} tw_work;

/* Adds one use of a primitive, which has passed its checks. */
void tw_work_add(tw_work *work, const struct tw_op_def *op, const struct tw_op_args *args,
                 const struct tw_shape *result);

#endif
