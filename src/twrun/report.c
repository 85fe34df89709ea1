#include "twrun/report.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#include "base/error.h"
#include "tensor/shape.h"

enum {
    FEWEST_RUNS = 3,
    MOST_RUNS = 100000,
};

double twrun_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void twrun_print_text(FILE *stream, const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        fputc((*c < ' ' && *c != '\n') || *c == 0x7F ? '?' : *c, stream);
}

static tw_text size_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    double size = (double)bytes;
    int unit = 0;
    for (; unit < 3 && size >= 1024; unit++)
        size /= 1024;
    tw_text text;
    snprintf(text.text, sizeof text.text, "%.*f %s", unit > 0, size, units[unit]);
    return text;
}

static void print_use(const char *title, uint64_t peak, uint64_t size, bool has_limit)
{
    printf("%-12s%s", title, size_text(peak).text);
    if (has_limit)
        printf(" of %s", size_text(size).text);
    putchar('\n');
}

void twrun_print_info(const twrun_job *job)
{
    for (size_t i = 0; i < job->inputs.count; i++) {
        printf("input %-5zu %s  ", i, tw_type_text(&job->inputs.items[i].type).text);
        twrun_print_text(stdout, tw_program_input_name(job->program, i));
        puts(tw_program_updates_input(job->program, i) ? " (updated in place)" : "");
    }
    for (size_t i = 0; i < job->outputs.count; i++)
        printf("output %-4zu %s\n", i, tw_type_text(&job->outputs.items[i].type).text);

    size_t kernels = 0, steps = 0, estimates = 0;
    double flops = 0;
    for (tw_host_step step; tw_program_get_host_step(job->program, kernels, &step); kernels++)
        flops += step.flops;
    for (tw_card_step step; tw_program_get_card_step(job->program, steps, &step); steps++)
        estimates += step.estimate;
    tw_program_memory memory = tw_program_get_memory(job->program);
    bool has_limit = strcmp(memory.card, "none") != 0;
    printf("host        %zu kernels, %.3g GFLOP, %s of scratch memory\n", kernels, flops * 1e-9,
           size_text(memory.host_scratch).text);
    printf("card        %s: %zu steps, %zu of them estimates\n", memory.card, steps, estimates);
    print_use("DRAM peak", memory.dram_peak, memory.dram_size, has_limit);
    print_use("L1 peak", memory.l1_peak, memory.l1_size, has_limit);
}

static uint64_t peak_memory(void)
{
    /* Linux starts ru_maxrss at the size of the parent process. */
    FILE *status = fopen("/proc/self/status", "r");
    uint64_t kibibytes = 0;
    for (char line[256]; status && !kibibytes && fgets(line, sizeof line, status);)
        if (strncmp(line, "VmHWM:", 6) == 0)
            kibibytes = strtoull(line + 6, NULL, 10);
    if (status)
        fclose(status);
    if (kibibytes)
        return kibibytes * 1024;
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
    return (uint64_t)usage.ru_maxrss;
#else
    return (uint64_t)usage.ru_maxrss * 1024;
#endif
}

static int compare_times(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

tw_status twrun_bench(const twrun_job *job, const tw_settings *settings, double seconds,
                      tw_error *err)
{
    double *times = malloc(MOST_RUNS * sizeof *times), start = twrun_now(), now = start;
    tw_status status = times ? TW_OK : tw_fail_no_memory(err);
    size_t runs = 0;
    while (status == TW_OK && runs < MOST_RUNS && (runs < FEWEST_RUNS || now - start < seconds)) {
        double before = now;
        status = twrun_run(job, err);
        now = twrun_now();
        times[runs++] = now - before;
    }
    if (status == TW_OK) {
        qsort(times, runs, sizeof *times, compare_times);
        printf("load        %.1f ms\n", 1e3 * job->load_seconds);
        printf("pack        %.1f ms\n", 1e3 * job->pack_seconds);
        printf("run         %.3f ms (median of %zu; least %.3f, most %.3f)\n",
               1e3 * times[runs / 2], runs, 1e3 * times[0], 1e3 * times[runs - 1]);
        printf("threads     %d (%s)\n", settings->threads, settings->isa);
        printf("peak memory %s\n", size_text(peak_memory()).text);
    }
    free(times);
    return status;
}
