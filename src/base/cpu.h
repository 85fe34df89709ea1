/* What this processor offers. */
#ifndef TW_BASE_CPU_H
#define TW_BASE_CPU_H

#include <stdbool.h>
#include <stdint.h>

/* From slowest to fastest. */
typedef enum tw_isa {
    TW_ISA_SCALAR,
    TW_ISA_NEON,
    TW_ISA_AVX2,
    TW_ISA_AVX512,
    TW_ISA_COUNT,
} tw_isa;

const char *tw_isa_name(tw_isa isa);

/* TW_ISA_COUNT if there is no such set. */
tw_isa tw_isa_from_name(const char *name);

bool tw_cpu_supports(tw_isa isa);

/* Whether it has AVX-512's dot product of bfloat16 pairs, at twice the rate of a multiply-add. */
bool tw_cpu_has_bfloat16_dots(void);

/* The least of the physical cores in the affinity mask and the cgroup's quota. */
int tw_cpu_usable_cores(void);

#if defined(__linux__)
/* Whole cores in the tightest quota of a process's cgroups and their ancestors, of either version.
 * `root` is where they are mounted, and `cgroups` the text of /proc/self/cgroup. */
int64_t tw_cpu_quota_cores(const char *root, const char *cgroups);
#endif

/* Bytes of level 2 cache for one core. */
int64_t tw_cpu_l2_bytes(void);

/* Makes this thread treat denormals as zero, and returns the mode to restore. */
uint64_t tw_cpu_flush_denormals(void);
void tw_cpu_restore_float_mode(uint64_t mode);

double tw_seconds_now(void);

/* For the body of a spin loop. */
static inline void tw_cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

#endif
