/* Runs a program of users' kernels on a device. */
#ifndef TW_METAL_LAUNCH_H
#define TW_METAL_LAUNCH_H

#include "device/device.h"
#include "metal/layout.h"

/* With the device locked, and the layout charged to its ledger. `warning` is left alone unless
 * there is one. */
TW_MUST_USE tw_status tw_metal_launch(tw_device *device, const tw_metal_program *program,
                                      const tw_layout_of_cbs *layout, tw_error *warning,
                                      tw_error *err);

/* Of the circular buffers that lie on tensors. It needs no values. */
TW_MUST_USE tw_status tw_metal_check_cb_sizes(tw_device *device, const tw_metal_program *program,
                                              tw_error *err);

#endif
