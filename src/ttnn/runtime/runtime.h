/* Queues and traces, as a call meets them. */
#ifndef TW_TTNN_RUNTIME_H
#define TW_TTNN_RUNTIME_H

#include "device/trace.h"
#include "ttnn/call.h"

/* Runs a call that has a device, or adds it to the trace that its queue is capturing. */
TW_MUST_USE tw_status tw_call_enqueue(tw_call *call);

bool tw_call_is_captured(const tw_call *call);

/* Refuses a call whose queue is capturing a trace. `what` completes "... not supported". */
TW_MUST_USE tw_status tw_call_need_no_capture(tw_call *call, const char *what);

/* Runs the calls of a trace on the buffers that now lie at its addresses. */
TW_MUST_USE tw_status tw_call_replay(tw_call *call, tw_trace *trace);
TW_MUST_USE tw_status tw_mesh_replay(tw_mesh_call *on, int64_t trace_id);

#endif
