/* ATen calls that hold no pointers but to constants, so that they can be copied and shared. */
#ifndef TW_TESTS_ATEN_CALLS_H
#define TW_TESTS_ATEN_CALLS_H

#include "graph/aten/aten.h"

enum {
    MOST_ITEMS = TW_MAX_RANK + 2,
    MOST_RESULTS = 12,
};

typedef struct fuzz_item {
    tw_arg arg;   /* a tensor has no value yet */
    tw_type type; /* of a tensor */
    bool is_weight;
} fuzz_item;

typedef struct fuzz_param {
    char name[32];
    bool is_list;
    size_t count;
    fuzz_item items[MOST_ITEMS];
} fuzz_param;

typedef struct fuzz_call {
    const aten_row *row;
    size_t param_count, result_count;
    fuzz_param params[ATEN_MAX_PARAMS];
    tw_type theme; /* what most of its tensors are like */
    const char *data_format;
} fuzz_call;

/* With every argument None. */
void start_call(fuzz_call *call, const aten_row *row);

void make_up_call(fuzz_call *call, const aten_row *row);
void make_up_param(const fuzz_call *call, fuzz_param *param);
void mutate_call(fuzz_call *call);

/* False if it has too many items or results. */
bool call_from_journal(fuzz_call *call, const aten_row *row, const tw_graph *graph,
                       const tw_journal_call *made);

void print_call(const fuzz_call *call);

#endif
