/* Measures what no kernel can beat on this machine: multiply-adds from registers, and reads from
 * memory. Usage: ceilings THREADS. Prints JSON. Compile it for the machine's widest vectors, with
 * contraction into fused multiply-adds allowed. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* As many independent chains as fit the registers, so that latency is hidden. */
#if defined(__AVX512F__)
#define ISA "avx512"
enum {
    LANES = 16,
    CHAINS = 24
};
#elif defined(__AVX2__)
#define ISA "avx2"
enum {
    LANES = 8,
    CHAINS = 12
};
#elif defined(__aarch64__)
#define ISA "neon"
enum {
    LANES = 4,
    CHAINS = 24
};
#else
#define ISA "baseline"
enum {
    LANES = 4,
    CHAINS = 12
};
#endif

enum {
    MAX_THREADS = 256,
    TRIALS = 20,
    STEPS = 1 << 24,
    STREAMS = 4
};
static const size_t memory_bytes = (size_t)1 << 30; /* far beyond any cache */

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

typedef struct job {
    vector *memory;
    size_t stream_length; /* in vectors */
    float value;          /* goes in and comes out, so that the compiler can drop nothing */
} job;

static float sum_lanes(const vector *vectors, int count)
{
    float sum = 0;
    for (int i = 0; i < count; i++)
        for (int lane = 0; lane < LANES; lane++)
            sum += vectors[i][lane];
    return sum;
}

static void *multiply_add(void *argument)
{
    job *work = argument;
    vector factor = (vector){0} + work->value, chains[CHAINS];
    for (int i = 0; i < CHAINS; i++)
        chains[i] = factor * (float)i;
    factor = 1e-9f / (1 + factor * factor); /* the chains neither overflow nor turn denormal */
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++)
            chains[i] += factor * chains[i];
    }
    work->value = sum_lanes(chains, CHAINS);
    return NULL;
}

static void *touch_memory(void *argument)
{
    job *work = argument;
    memset(work->memory, 0x3f, STREAMS * work->stream_length * sizeof(vector));
    return NULL;
}

/* Several streams keep more of the prefetchers busy than one does. */
static void *read_memory(void *argument)
{
    job *work = argument;
    vector sums[STREAMS] = {{0}};
    for (size_t i = 0; i < work->stream_length; i++) {
#pragma GCC unroll 4
        for (size_t stream = 0; stream < STREAMS; stream++)
            sums[stream] += work->memory[stream * work->stream_length + i];
    }
    work->value = sum_lanes(sums, STREAMS);
    return NULL;
}

static void fail(const char *message)
{
    (void)fprintf(stderr, "ceilings: %s\n", message);
    exit(EXIT_FAILURE);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double best_seconds(void *(*task)(void *), job *jobs, size_t count, int trials)
{
    double best = 0;
    for (int trial = 0; trial < trials; trial++) {
        pthread_t threads[MAX_THREADS];
        double start = now();
        for (size_t i = 0; i < count; i++)
            if (pthread_create(&threads[i], NULL, task, &jobs[i]) != 0)
                fail("cannot start a thread");
        for (size_t i = 0; i < count; i++)
            pthread_join(threads[i], NULL);
        double seconds = now() - start;
        if (trial == 0 || seconds < best)
            best = seconds;
    }
    return best;
}

int main(int argc, char **argv)
{
    size_t count = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    if (count < 1 || count > MAX_THREADS)
        fail("give a thread count from 1 to 256");
    vector *memory = aligned_alloc(sizeof(vector), memory_bytes);
    if (!memory)
        fail("out of memory");

    job jobs[MAX_THREADS];
    size_t stream_length = memory_bytes / sizeof(vector) / count / STREAMS;
    for (size_t i = 0; i < count; i++)
        jobs[i] = (job){memory + i * STREAMS * stream_length, stream_length, 1};

    double flops = 2.0 * LANES * CHAINS * STEPS * (double)count;
    double bytes = (double)(count * STREAMS * stream_length * sizeof(vector));
    flops /= best_seconds(multiply_add, jobs, count, TRIALS);
    best_seconds(touch_memory, jobs, count, 1);
    bytes /= best_seconds(read_memory, jobs, count, TRIALS);
    printf("{\"isa\": \"%s\", \"flops\": %.6g, \"bytes\": %.6g}\n", ISA, flops, bytes);
    free(memory);
    return EXIT_SUCCESS;
}
