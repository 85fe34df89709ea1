/* CPU quotas, in a folder that stands for /sys/fs/cgroup. */
#include <ftw.h>
#include <sys/stat.h>

#include "base/cpu.h"
#include "check.h"

#if defined(__linux__)

static char root[] = "/tmp/tilework-XXXXXX";

static void put(const char *folder, const char *name, const char *text)
{
    char path[256];
    (void)snprintf(path, sizeof path, "%s/%s", root, folder);
    mkdir(path, 0700);
    (void)snprintf(path, sizeof path, "%s/%s/%s", root, folder, name);
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void put_version1(const char *folder, const char *quota)
{
    put(folder, "cpu.cfs_quota_us", quota);
    put(folder, "cpu.cfs_period_us", "100000\n");
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

int main(void)
{
    CHECK(mkdtemp(root));
    CHECK(tw_cpu_quota_cores(root, "") == TW_MAX_THREADS);

    put("outer", "cpu.max", "350000 100000\n");
    put("outer/free", "cpu.max", "max 100000\n");
    put("outer/tight", "cpu.max", "50000 25000\n");
    CHECK(tw_cpu_quota_cores(root, "0::/\n") == TW_MAX_THREADS);
    CHECK(tw_cpu_quota_cores(root, "0::/outer/free\n") == 3);
    CHECK(tw_cpu_quota_cores(root, "1:name=x:/\n0::/outer/tight\n") == 2);

    put_version1("cpu", "800000\n");
    put_version1("cpu/job", "400000\n");
    put_version1("cpu/job/step", "-1\n");
    /* A container sees its own group at the root, whatever the path says. */
    CHECK(tw_cpu_quota_cores(root, "3:cpuset:/job\n2:cpu:/docker/a1\n0::/\n") == 8);
    CHECK(tw_cpu_quota_cores(root, "3:cpuacct:/\n2:cpu:/job\n0::/\n") == 4);
    CHECK(tw_cpu_quota_cores(root, "2:cpu,cpuacct:/job/step\n") == 4);
    CHECK(tw_cpu_quota_cores(root, "2:cpuacct,cpu:/job/step\n") == 4);
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

#else

int main(void)
{
    CHECK(tw_cpu_usable_cores() >= 1); /* there are no quotas */
    return 0;
}

#endif
