/* What a card plan holds: TT-NN calls by name, ready to be run or written out. */
#ifndef TW_PROGRAM_CARD_STEPS_H
#define TW_PROGRAM_CARD_STEPS_H

#include "program/card_plan.h"
#include "tilework/ttnn.h"

/* Plans are made for a device opened with this much L1_SMALL, which convolutions and pools need. */
#define TW_PLAN_L1_SMALL_SIZE 32768

/* The tensor that a call gives: the index of that call. Zero is none. */
typedef int32_t tw_card_slot;

typedef struct tw_planned_call {
    const char *op; /* static, with "ttnn." in front */

    /* Owned, lists too; names and strings are static. TW_ARG_VALUE is a slot. TW_ARG_DEVICE and
     * TW_ARG_ARRAY point nowhere: they stand for the device, and for `uploads` in `spec.shape`. */
    tw_arg *args;
    size_t arg_count;
    tw_value uploads; /* an input or a constant of the graph */

    int result;     /* which of several results is kept, counted from 1; zero for an only one */
    tw_spec spec;   /* of the result; no dtype if there is none */
    tw_value holds; /* the first value of the graph whose elements the result has, if any */
    bool is_on_host;
    bool is_setup; /* it runs before all others: first those for weights, then those for inputs */
    bool clears_programs; /* first, since the cache's index tables have filled L1_SMALL */

    /* Set if the call only makes room for the result of this primitive, which reads `reads`. */
    const tw_op_def *estimates;
    tw_card_slot *reads;
    size_t read_count;

    char *note; /* owned; may be NULL */
    tw_source source;
} tw_planned_call;

struct tw_card_plan {
    tw_graph *graph;
    tw_planned_call *calls; /* entry 0 is unused, and so are those left out of `order` */
    size_t call_count, call_capacity;
    tw_card_slot *order;
    size_t order_count, order_capacity;
    tw_card_slot *outputs; /* the graph's outputs, then its updates; perhaps in other shapes */
    tw_program_memory memory;

    char *name;                     /* of the model, for reports; may be NULL */
    _Atomic(struct tw_tape *) tape; /* of a dry run, once a recorder has seen a call */
};

/* Copies the arguments. Returns zero if the host is out of memory. */
tw_card_slot tw_card_plan_add(tw_card_plan *plan, const char *op, const tw_arg *args, size_t count,
                              tw_source source);

static inline tw_tensor *tw_planned_call_result(const tw_planned_call *call,
                                                const tw_ttnn_results *results)
{
    return results->items[call->result ? call->result - 1 : 0].tensor;
}

typedef void tw_card_slot_visitor(void *context, tw_card_slot slot);

void tw_planned_call_visit_operands(const tw_planned_call *call, tw_card_slot_visitor *visit,
                                    void *context);
bool tw_planned_call_equals(const tw_planned_call *call, const char *op, const tw_arg *args,
                            size_t count);
void tw_planned_call_free(tw_planned_call *call);

/* `tensors` is indexed by slot. `values` is the memory of `call->uploads`, or NULL in a dry run. */
TW_MUST_USE tw_status tw_planned_call_run(const tw_card_plan *plan, const tw_planned_call *call,
                                          tw_device *device, tw_tensor *const *tensors,
                                          void *values, tw_ttnn_results *out_results,
                                          tw_error *err);

/* Makes the plan's calls on `device`. `values` is indexed by tw_value and holds the dense memory of
 * each input and constant; `outputs` are dense arrays. Both are NULL for a dry run. */
TW_MUST_USE tw_status tw_card_plan_run(const tw_card_plan *plan, tw_device *device,
                                       void *const *values, const tw_array *outputs, tw_error *err);

/* The first dry run, which finds the calls that must clear the program cache. */
TW_MUST_USE tw_status tw_card_plan_rehearse(tw_card_plan *plan, tw_device *device, tw_error *err);

#endif
