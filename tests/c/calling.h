/* Short spellings for calls of ATen and TT-NN ops. */
#ifndef TW_TESTS_CALLING_H
#define TW_TESTS_CALLING_H

#include "check.h"
#include "tilework/tilework.h"

static inline tw_value add_op(tw_graph *graph, const char *name, const tw_arg *args, size_t count)
{
    tw_value result;
    CHECK_OK(tw_graph_add_op(graph, name, args, count, &result, 1, &err));
    return result;
}

/* Drops the results. */
static inline tw_status attempt(const char *name, const tw_arg *args, size_t count)
{
    tw_ttnn_results results;
    tw_status status = tw_ttnn_call(name, args, count, (tw_source){"test.c", 1}, &results, &err);
    tw_ttnn_results_release(&results);
    return status;
}

/* The first result, which the caller releases. */
static inline tw_tensor *call(const char *name, const tw_arg *args, size_t count)
{
    tw_ttnn_results results;
    CHECK_OK(tw_ttnn_call(name, args, count, (tw_source){0}, &results, &err));
    tw_tensor *result = tw_tensor_retain(results.items[0].tensor);
    tw_ttnn_results_release(&results);
    return result;
}

#endif
