/* A trace: calls that were captured, to be run later. As on a card, it knows buffers by their
 * addresses and keeps none of them alive. Hold the device's lock around what is declared here. */
#ifndef TW_DEVICE_TRACE_H
#define TW_DEVICE_TRACE_H

#include "device/tensor.h"

typedef struct tw_traced_buffer {
    tw_allocation allocation; /* a copy, whose links are not to be followed */
    size_t bytes;
    bool is_result;   /* a traced call makes it; otherwise it is an input */
    bool is_freed;    /* by the last call */
    size_t last_call; /* the index of the last that uses it */
} tw_traced_buffer;

typedef struct tw_traced_tensor {
    tw_spec spec;
    tw_shape padded;
    size_t buffer; /* an index */
    tw_arg *arg;   /* where an operand goes among the arguments; NULL for a result */
} tw_traced_tensor;

typedef struct tw_traced_call {
    tw_origin origin;
    tw_arg args; /* a list */

    /* Ranges of the trace's tensors. */
    size_t first_operand, first_result, end;
    bool has_warned;
} tw_traced_call;

struct tw_trace {
    tw_trace *next;
    int64_t id, queue;
    int64_t first_op, last_op; /* the ledger's numbers */
    bool has_warned;

    /* Runs the calls. It has no limits, since the capture has already been charged. */
    tw_device *stage;

    tw_traced_call *calls;
    tw_traced_tensor *tensors;
    tw_traced_buffer *buffers;
    size_t call_count, tensor_count, buffer_count;
    size_t call_capacity, tensor_capacity, buffer_capacity;
    tw_table buffer_numbers; /* from an allocation to its index plus one */

    void **blocks; /* hold the copies of the arguments */
    size_t block_count, block_capacity;
};

/* Adds an empty trace to the device, and makes it the capture. */
TW_MUST_USE tw_status tw_trace_begin(tw_device *device, int64_t queue, tw_error *err);

/* NULL if the device has no such trace. */
tw_trace *tw_trace_find(const tw_device *device, int64_t id);

/* Adds the op that the ledger is at. Both arguments are lists, whose tensors are on the device. */
TW_MUST_USE tw_status tw_trace_add_call(tw_device *device, const tw_arg *args,
                                        const tw_arg *results, bool has_warned, tw_error *err);

/* Ends the capture too, if that is the trace. */
void tw_trace_remove(tw_device *device, tw_trace *trace);

/* The queue of this thread's calls that name none; at first 0. */
int64_t tw_default_queue(void);
void tw_set_default_queue(int64_t queue);

TW_MUST_USE tw_status tw_check_queue(const tw_device *device, int64_t queue, tw_error *err);

#endif
