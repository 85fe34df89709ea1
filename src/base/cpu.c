#include "base/cpu.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif
#if defined(__APPLE__)
#include <sys/sysctl.h>
#endif

#include "base/numbers.h"
#include "tilework/base.h"

static const char *const isa_names[TW_ISA_COUNT] = {"scalar", "neon", "avx2", "avx512"};

const char *tw_isa_name(tw_isa isa)
{
    return isa_names[isa];
}

tw_isa tw_isa_from_name(const char *name)
{
    tw_isa isa = TW_ISA_SCALAR;
    while (isa < TW_ISA_COUNT && strcmp(name, isa_names[isa]) != 0)
        isa++;
    return isa;
}

#if defined(__x86_64__)
#include <cpuid.h>

/* Not every compiler's __builtin_cpu_supports knows it. */
static bool has_f16c(void)
{
    unsigned a, b, c, d;
    return __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}
#endif

bool tw_cpu_supports(tw_isa isa)
{
#if defined(__x86_64__)
    /* These also ask whether the operating system saves the registers. */
    if (isa == TW_ISA_AVX2)
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c();
    if (isa == TW_ISA_AVX512)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#elif defined(__aarch64__)
    if (isa == TW_ISA_NEON)
        return true;
#endif
    return isa == TW_ISA_SCALAR;
}

bool tw_cpu_has_bfloat16_dots(void)
{
#if defined(__x86_64__)
    /* Only AMD's is known to have that rate. */
    return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
#else
    return false;
#endif
}

#if defined(__linux__)

/* Empty if the file cannot be read. */
static void read_text(const char *folder, const char *name, char *text, size_t size)
{
    char path[1024];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    text[file ? fread(text, 1, size - 1, file) : 0] = '\0';
    if (file)
        (void)fclose(file);
}

/* The number that a file starts with, or `otherwise`. */
static int64_t read_number(const char *folder, const char *name, int64_t otherwise)
{
    char text[64], *end;
    read_text(folder, name, text, sizeof text);
    int64_t number = strtoll(text, &end, 10);
    return end == text ? otherwise : number;
}

static int64_t physical_cores(void)
{
    cpu_set_t allowed, cores;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return sysconf(_SC_NPROCESSORS_ONLN);
    CPU_ZERO(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        char folder[64];
        (void)snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%d/topology", cpu);
        CPU_SET(read_number(folder, "thread_siblings_list", cpu), &cores);
    }
    return CPU_COUNT(&cores);
}

static int64_t cores_in_quota(int64_t quota, int64_t period)
{
    return quota > 0 && period > 0 ? quota / period : TW_MAX_THREADS;
}

static int64_t quota_of_version1(const char *folder)
{
    return cores_in_quota(read_number(folder, "cpu.cfs_quota_us", 0),
                          read_number(folder, "cpu.cfs_period_us", 0));
}

static int64_t quota_of_version2(const char *folder)
{
    char text[64], *period;
    read_text(folder, "cpu.max", text, sizeof text);
    int64_t quota = strtoll(text, &period, 10);
    return cores_in_quota(quota, strtoll(period, NULL, 10));
}

/* `entry` is a line of /proc/self/cgroup from some point before its path, or NULL. */
static int64_t tightest_quota(const char *root, const char *entry,
                              int64_t (*quota_of)(const char *folder))
{
    char folder[768];
    const char *path = entry ? entry + strcspn(entry, "/") : "";
    (void)snprintf(folder, sizeof folder, "%s%.*s", root, (int)strcspn(path, "\n"), path);
    int64_t cores = TW_MAX_THREADS;
    for (; strlen(folder) >= strlen(root); *strrchr(folder, '/') = '\0')
        cores = tw_min(cores, quota_of(folder));
    return cores;
}

int64_t tw_cpu_quota_cores(const char *root, const char *cgroups)
{
    static const char *const spellings[] = {":cpu:/", ":cpu,", ",cpu:/", ",cpu,"};
    const char *entry = NULL;
    for (size_t i = 0; i < TW_COUNT_OF(spellings) && !entry; i++)
        entry = strstr(cgroups, spellings[i]);
    char version1[256];
    (void)snprintf(version1, sizeof version1, "%s/cpu", root);
    return tw_min(tightest_quota(version1, entry, quota_of_version1),
                  tightest_quota(root, strstr(cgroups, "0::/"), quota_of_version2));
}

static int64_t usable_cores(void)
{
    char cgroups[4096];
    read_text("/proc/self", "cgroup", cgroups, sizeof cgroups);
    return tw_min(physical_cores(), tw_cpu_quota_cores("/sys/fs/cgroup", cgroups));
}

static int64_t l2_bytes(void)
{
    return 1024 * read_number("/sys/devices/system/cpu/cpu0/cache/index2", "size", 0);
}

#elif defined(__APPLE__)

static int64_t system_number(const char *name)
{
    int64_t number = 0;
    size_t size = sizeof number;
    return sysctlbyname(name, &number, &size, NULL, 0) == 0 ? number : 0;
}

/* Efficiency cores would hold up every barrier. */
static int64_t usable_cores(void)
{
    int64_t fast = system_number("hw.perflevel0.physicalcpu");
    return fast ? fast : system_number("hw.physicalcpu");
}

static int64_t l2_bytes(void)
{
    return system_number("hw.l2cachesize");
}

#else
#error "Tilework is written for Linux and macOS"
#endif

int tw_cpu_usable_cores(void)
{
    return (int)tw_clamp(usable_cores(), 1, TW_MAX_THREADS);
}

int64_t tw_cpu_l2_bytes(void)
{
    static _Atomic int64_t known;
    /* A cache above this range is shared between cores. */
    if (!known)
        known = tw_clamp(l2_bytes(), 256 << 10, 2 << 20);
    return known;
}

uint64_t tw_cpu_flush_denormals(void)
{
    uint64_t mode = 0;
#if defined(__x86_64__)
    mode = _mm_getcsr();
    tw_cpu_restore_float_mode(mode | 0x8040); /* FTZ and DAZ */
#elif defined(__aarch64__)
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    tw_cpu_restore_float_mode(mode | 1u << 24); /* FZ */
#endif
    return mode;
}

void tw_cpu_restore_float_mode(uint64_t mode)
{
#if defined(__x86_64__)
    _mm_setcsr((unsigned)mode);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
#else
    (void)mode;
#endif
}

double tw_seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
