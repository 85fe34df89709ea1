#include "metal/headers.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/numbers.h"

static const struct {
    const char *name, *text;
} ours[] = {
#include "kernel_api.inc"
};

/* Each of upstream's headers stands for one of ours. */
static const struct {
    const char *target, *folder, *names;
} aliases[] = {
    {"dataflow.h", "",
     "dataflow_api.h dataflow_api_addrgen.h accessor/tensor_accessor.h "
     "accessor/tensor_accessor_args.h"},
    {"dprint.h", "debug/", "dprint.h dprint_tile.h"},
    {"common.h", "",
     "compile_time_args.h debug/assert.h debug/waypoint.h tt-metalium/constants.hpp "
     "hostdevcommon/common_values.hpp hostdevcommon/kernel_structs.h "
     "tools/profiler/kernel_profiler.hpp"},
    {"compute.h", "", "compute_kernel_api.h"},
    {"reduce.h", "compute_kernel_api/", "reduce.h"},
    {"compute.h", "compute_kernel_api/",
     "add_int_sfpu.h bcast.h binary_max_min.h blank.h cb_api.h common.h common_globals.h "
     "compute_kernel_hw_startup.h eltwise_binary.h eltwise_binary_sfpu.h matmul.h "
     "mul_int32_sfpu.h pack.h pack_untilize.h reconfig_data_format.h reg_api.h sub_int_sfpu.h "
     "tile_move_copy.h tilize.h transpose_wh.h untilize.h"},
    {"compute.h", "compute_kernel_api/eltwise_unary/",
     "activations.h binop_with_scalar.h bitwise_and.h bitwise_not.h bitwise_or.h bitwise_xor.h "
     "cbrt.h clamp.h comp.h eltwise_unary.h elu.h erf_erfc.h erfinv.h exp.h fill.h gelu.h i0.h "
     "i1.h identity.h isinf_isnan.h left_shift.h log1p.h logical_not_noti.h negative.h recip.h "
     "relu.h right_shift.h rounding.h rsqrt.h sfpu_split_includes.h softplus.h sqrt.h "
     "trigonometry.h typecast.h"},
};

static tw_digest digest;

static void digest_all(void)
{
    for (size_t i = 0; i < TW_COUNT_OF(ours); i++)
        digest = tw_digest_add(digest, ours[i].text, strlen(ours[i].text));
    for (size_t i = 0; i < TW_COUNT_OF(aliases); i++)
        digest = tw_digest_add(digest, aliases[i].names, strlen(aliases[i].names));
}

tw_digest tw_headers_digest(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, digest_all);
    return digest;
}

static tw_status cannot_write(const char *path, tw_error *err)
{
    return tw_fail(err, TW_ERR_INVALID,
                   "cannot write %s: %s; set TILEWORK_KERNEL_CACHE to a folder of yours", path,
                   strerror(errno));
}

/* Those before the last slash. */
static tw_status make_parents(char *path, tw_error *err)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        if (mkdir(path, S_IRWXU) != 0 && errno != EEXIST)
            return cannot_write(path, err);
        *slash = '/';
    }
    return TW_OK;
}

static tw_status join(char *path, const char *folder, const char *name, tw_error *err)
{
    errno = ENAMETOOLONG;
    return snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX ? TW_OK
                                                                      : cannot_write(folder, err);
}

tw_status tw_make_folders(const char *folder, tw_error *err)
{
    char path[PATH_MAX];
    TW_TRY(join(path, folder, "", err));
    return make_parents(path, err);
}

tw_status tw_write_into(const char *folder, const char *name, const char *text, size_t size,
                        tw_error *err)
{
    char path[PATH_MAX];
    TW_TRY(join(path, folder, name, err));
    FILE *file = fopen(path, "wbe");
    if (!file && errno == ENOENT) {
        TW_TRY(make_parents(path, err));
        file = fopen(path, "wbe");
    }
    if (!file)
        return cannot_write(path, err);
    bool is_whole = fwrite(text, 1, size, file) == size;
    return fclose(file) == 0 && is_whole ? TW_OK : cannot_write(path, err);
}

tw_status tw_headers_write(const char *folder, tw_error *err)
{
    char name[128], text[128];
    for (size_t i = 0; i < TW_COUNT_OF(ours); i++) {
        (void)snprintf(name, sizeof name, "include/tilework_kernel/%s", ours[i].name);
        TW_TRY(tw_write_into(folder, name, ours[i].text, strlen(ours[i].text), err));
    }
    for (size_t i = 0; i < TW_COUNT_OF(aliases); i++) {
        (void)snprintf(text, sizeof text,
                       "#ifdef __cplusplus\n#include <tilework_kernel/%s>\n#endif\n",
                       aliases[i].target);
        for (const char *at = aliases[i].names; *at; at += strspn(at, " ")) {
            int length = (int)strcspn(at, " ");
            (void)snprintf(name, sizeof name, "include/%s%.*s", aliases[i].folder, length, at);
            TW_TRY(tw_write_into(folder, name, text, strlen(text), err));
            at += length;
        }
    }
    return TW_OK;
}
