/* What twrun prints for --info and --bench. */
#ifndef TW_TWRUN_REPORT_H
#define TW_TWRUN_REPORT_H

#include <stdio.h>

#include "tilework/program.h"

typedef struct twrun_arrays {
    tw_array *items;
    size_t count;
} twrun_arrays;

typedef struct twrun_job {
    tw_program *program;
    twrun_arrays inputs, outputs;
    double load_seconds, pack_seconds;
} twrun_job;

static inline tw_status twrun_run(const twrun_job *job, tw_error *err)
{
    return tw_program_run(job->program, job->inputs.items, job->inputs.count, job->outputs.items,
                          job->outputs.count, err);
}

/* In seconds. */
double twrun_now(void);

/* Text from a file must not steer the terminal, so control characters are printed as '?'. */
void twrun_print_text(FILE *stream, const char *text);

void twrun_print_info(const twrun_job *job);

TW_MUST_USE tw_status twrun_bench(const twrun_job *job, const tw_settings *settings, double seconds,
                                  tw_error *err);

#endif
