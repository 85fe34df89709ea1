/* A list of tasks and the buffers between them. Primitives plan into one, whether for a single
 * eager call or for a whole graph. A barrier separates each task from the next. */
#ifndef TW_OPS_SCHEDULE_H
#define TW_OPS_SCHEDULE_H

#include "kernels/kernels.h"
#include "ops/op.h"

/* What a running task sees. */
typedef struct tw_task_call {
    const tw_view *inputs, *outputs;
    const void *state;
    void *scratch; /* this thread's own */
    const tw_kernels *kernels;
    const char *_Atomic *failure; /* set to text that outlives the run, to fail it */
    uint64_t seed;                /* the schedule's */
} tw_task_call;

typedef struct tw_task_def {
    const char *name;
    /* Handles items begin to end. It never allocates, and its values do not depend on the range. */
    void (*run)(const tw_task_call *call, int64_t begin, int64_t end);
    bool flushes_denormals; /* in long sums they cost a hundred cycles each and add nothing */
    bool merges;            /* with its siblings; see siblings.h */
    /* Optional. Computes some rows of one image, counted through the batch; see bands.h. */
    void (*run_rows)(const tw_task_call *call, int64_t begin, int64_t end);
} tw_task_def;

#define TW_MOST_ROW_OPERANDS 6

/* Row y of a task's result reads `span` rows of input 0, from row y * stride - pad on, and row y of
 * the other inputs that have a step. */
typedef struct tw_row_access {
    int64_t images, height, width, input_height; /* all zero if it does not work by rows */
    int64_t stride, span, pad;
    int64_t steps[TW_MOST_ROW_OPERANDS]; /* floats between the rows of each operand, or 0 */
} tw_row_access;

typedef struct tw_task {
    const tw_task_def *def;
    int64_t items;
    const void *state; /* no pointers: equal bytes must mean equal work */
    size_t state_size;
    size_t scratch_bytes;
    tw_view *operands; /* the inputs, then the outputs */
    int input_count, output_count;
    uint32_t overwritable; /* a bit for each input that output 0 may lie exactly on top of */
    bool is_copy;          /* of its one input to its one output */
    double flops;
    tw_row_access rows;

    /* Filled in by the schedule. */
    double bytes;
    tw_source source;
    bool is_random;
} tw_task;

typedef enum tw_buffer_kind {
    TW_BUFFER_TEMPORARY, /* in the arena */
    TW_BUFFER_EXTERNAL,  /* its owner sets `data`; the values change from run to run */
    TW_BUFFER_CONSTANT,  /* its owner sets `data`; the values stay */
} tw_buffer_kind;

typedef struct tw_buffer {
    tw_buffer_kind kind;
    size_t bytes;
    size_t arena_offset;
    void *data;
} tw_buffer;

/* Some methods keep weights in a form that is faster but larger. One is taken if it saves `price`
 * cycles for each extra byte, or half of that while `spare` bytes are left. */
typedef struct tw_weight_room {
    double price, spare;
    double used;
} tw_weight_room;

struct tw_schedule {
    const tw_kernels *kernels;
    int threads;
    int64_t cache_bytes;  /* the level 2 cache of one core */
    bool keeps_constants; /* work on weights is done once, so it may be heavy */
    bool weights_change;  /* those of the product being planned, from run to run */
    bool runs_once;       /* an eager call, whose arena the next one can use */
    tw_weight_room room;
    tw_task *tasks;
    size_t task_count, task_capacity;
    size_t first_task;  /* those before it compute constants, and are not part of a run */
    tw_buffer *buffers; /* indexed by tw_view.buffer; entry 0 is unused */
    size_t buffer_count, buffer_capacity;
    tw_source source; /* given to new tasks */

    uint64_t random_streams; /* how many uses of a primitive draw random values */
    uint64_t seed;           /* of the next run; its owner changes it between runs */

    /* Planning does not stop at a failed allocation; tw_schedule_lay_out reports it. */
    bool out_of_memory;

    size_t arena_bytes, thread_bytes;
    char *arena, *thread_memory;
};

/* Takes the thread count and the instruction set from the settings. */
TW_MUST_USE tw_status tw_schedule_init(tw_schedule *schedule, tw_error *err);
void tw_schedule_free(tw_schedule *schedule);

/* A dense view of a new buffer. */
tw_view tw_schedule_buffer(tw_schedule *schedule, tw_buffer_kind kind, tw_type type);

/* A dense float32 temporary. */
tw_view tw_schedule_floats(tw_schedule *schedule, tw_shape shape);

/* Copies the task with its state and operands. One with no items is dropped. */
void tw_schedule_add(tw_schedule *schedule, const tw_task *task);

/* Has each thread's scratch memory hold at least so much. */
void tw_schedule_reserve_scratch(tw_schedule *schedule, size_t bytes);

/* Adds the tasks of a primitive whose call tw_op_infer accepts. */
void tw_schedule_op(tw_schedule *schedule, const tw_op_def *op, const tw_op_args *args,
                    const tw_view *outputs);

/* Ends planning: places the temporaries so that those alive together do not overlap. */
TW_MUST_USE tw_status tw_schedule_lay_out(tw_schedule *schedule, tw_error *err);

/* Allocates the arena and the threads' memory, unless that is done. */
TW_MUST_USE tw_status tw_schedule_allocate(tw_schedule *schedule, tw_error *err);

/* Points a task's operands at their buffers' current data. */
void tw_schedule_bind(const tw_schedule *schedule, tw_task *task);

/* Runs bound tasks on one team of threads. `out_seconds` is NULL or has an entry for each. */
TW_MUST_USE tw_status tw_schedule_execute(const tw_schedule *schedule, const tw_task *tasks,
                                          size_t task_count, double *out_seconds, tw_error *err);

static inline int tw_task_operand_count(const tw_task *task)
{
    return task->input_count + task->output_count;
}

/* The executor keeps this much of each thread's memory for itself. */
#define TW_THREAD_HEADER_BYTES 256

#endif
