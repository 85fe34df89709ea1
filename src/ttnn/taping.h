/* Writes calls to the tapes of their device. While no recorder listens, each of these is one test.
 */
#ifndef TW_TTNN_TAPING_H
#define TW_TTNN_TAPING_H

#include "ttnn/call.h"

/* Around a call, with its device locked. */
void tw_taping_begin(const tw_call *call, tw_source source);
void tw_taping_end(const tw_call *call, tw_status status);

/* The arithmetic of the call that is running. `result` is the shape of the primitive's first. */
void tw_taping_primitive(const tw_call *call, const tw_op_def *op, const tw_op_args *args,
                         const tw_shape *result);
void tw_taping_fidelity(const tw_call *call, tw_fidelity fidelity);

/* A read of a tensor into the user's memory, which is no row. It locks the device. */
void tw_taping_read(const tw_tensor *tensor, tw_source source);

/* The last op only made room for the result of a primitive, which would have read `tensors[slot]`
 * for each of `slots`. The device is a card plan's own. */
void tw_taping_stand_in(tw_device *device, const char *primitive, const char *reason,
                        tw_tensor *const *tensors, const int32_t *slots, size_t slot_count);

#endif
