#include "metal/recipe.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/numbers.h"
#include "metal/headers.h"

static const char *const format_names[TW_DTYPE_COUNT] = {
    [TW_DTYPE_NONE] = "Invalid", [TW_FLOAT32] = "Float32",  [TW_BFLOAT16] = "Float16_b",
    [TW_BFLOAT8_B] = "Bfp8_b",   [TW_BFLOAT4_B] = "Bfp4_b", [TW_INT32] = "Int32",
    [TW_UINT32] = "UInt32",      [TW_UINT16] = "UInt16",    [TW_UINT8] = "UInt8",
};

static const char *const role_macros[] = {
    "#define COMPILE_FOR_NCRISC\n",
    "#define COMPILE_FOR_BRISC\n",
    "#define COMPILE_FOR_TRISC 1\n#define TRISC_UNPACK\n#define TRISC_MATH\n#define TRISC_PACK\n",
};

const char *tw_kernel_file_name(const tw_metal_kernel *kernel)
{
    if (!kernel->path)
        return kernel->is_c ? "inline_kernel.c" : "inline_kernel.cpp";
    const char *slash = strrchr(kernel->path, '/');
    return slash ? slash + 1 : kernel->path;
}

/* Where upstream looks. */
static tw_status find_source(const char *given, tw_recipe *recipe, tw_error *err)
{
    const char *folders[] = {".", getenv("TT_METAL_KERNEL_PATH"), getenv("TT_METAL_HOME")};
    for (size_t i = 0; i < TW_COUNT_OF(folders); i++) {
        if (!folders[i] || !*folders[i])
            continue;
        recipe->path.size = 0;
        /* A relative path gets a folder, so that no compiler takes it for an option. */
        if (*given != '/')
            tw_bytes_print(&recipe->path, "%s%s/", strchr("./", *folders[i]) ? "" : "./",
                           folders[i]);
        tw_bytes_print(&recipe->path, "%s", given);
        if (recipe->path.is_broken)
            return tw_fail_no_memory(err);
        if (access(recipe->path.data, F_OK) == 0)
            return tw_bytes_read(&recipe->source, recipe->path.data, err);
    }
    return tw_fail(err, TW_ERR_INVALID,
                   "Kernel file %.300s doesn't exist here, under TT_METAL_KERNEL_PATH or under "
                   "TT_METAL_HOME; for inline code, set source_type to SOURCE_CODE",
                   given);
}

static void add_formats(const tw_metal_program *program, const tw_metal_kernel *kernel,
                        tw_bytes *text)
{
    tw_dtype dtypes[TW_METAL_CB_INDEXES] = {0};
    for (size_t i = 0; i < program->cb_count; i++) {
        const tw_metal_cb *cb = &program->cbs[i];
        bool is_near = false;
        for (int y = 0; y < TW_MAX_GRID; y++)
            is_near |= (cb->cores.rows[y] & kernel->cores.rows[y]) != 0;
        for (size_t j = 0; is_near && j < cb->format_count; j++)
            dtypes[cb->formats[j].index] = cb->formats[j].dtype;
    }
    tw_bytes_print(text, "\n#define TW_CB_FORMATS ");
    for (int i = 0; i < TW_METAL_CB_INDEXES; i++)
        tw_bytes_print(text, "DataFormat::%s,", format_names[dtypes[i]]);
    tw_bytes_print(text, "\n#define TW_CB_TILE_SIZES ");
    for (int i = 0; i < TW_METAL_CB_INDEXES; i++)
        tw_bytes_print(text, "%" PRId64 ",",
                       tw_full_tile_bytes(dtypes[i] ? dtypes[i] : TW_BFLOAT16));
    tw_bytes_print(text, "\n");
}

static void add_arguments(const tw_metal_kernel *kernel, tw_bytes *text)
{
    tw_bytes_print(text, "#define TW_COMPILE_ARG_COUNT %zu\n#define KERNEL_COMPILE_TIME_ARGS ",
                   kernel->compile_args.count);
    for (size_t i = 0; i < kernel->compile_args.count; i++)
        tw_bytes_print(text, "%s%uu", i ? "," : "", kernel->compile_args.items[i]);
    tw_bytes_print(text, "\n#define TW_NAMED_ARGS ");
    for (size_t i = 0; i < kernel->named_arg_count; i++) {
        tw_bytes_print(text, "{\"");
        for (const char *at = kernel->named_args[i].name; *at; at++)
            tw_bytes_print(text, "\\%03o", (unsigned char)*at);
        tw_bytes_print(text, "\",%uu},", kernel->named_args[i].value);
    }
}

static void add_card(const tw_card *card, const tw_metal_kernel *kernel, tw_bytes *text)
{
    const char *arch = strcmp(card->arch, "wormhole_b0") == 0 ? "WORMHOLE"
                       : strcmp(card->arch, "blackhole") == 0 ? "BLACKHOLE"
                                                              : "GRAYSKULL";
    tw_bytes_print(text,
                   "%s#define ARCH_%s\n#define NUM_DRAM_BANKS %" PRId64
                   "\n#define NUM_L1_BANKS %" PRId64 "\n#define DRAM_ALIGNMENT %" PRId64
                   "\n#define NOC_MAX_BURST_SIZE %d\n#define NOC_INDEX %u"
                   "\n#define TW_FLOAT32_DEST %d\n",
                   role_macros[kernel->role], arch, card->dram_banks, card->grid.x * card->grid.y,
                   card->dram_alignment, 256 * card->noc_bytes_per_cycle, tw_kernel_noc(kernel),
                   kernel->float32_dest);
}

static void add_options(const tw_metal_kernel *kernel, tw_bytes *options)
{
    static const char *const parts[] = {"", "/ttnn", "/ttnn/cpp", "/tt_metal"};
    const char *home = getenv("TT_METAL_HOME");
    for (size_t i = 0; home && *home && i < TW_COUNT_OF(parts); i++)
        tw_bytes_print(options, "-I%s%s%c", home, parts[i], 0);
    for (size_t i = 0; i < kernel->define_count; i++)
        tw_bytes_print(options, "-D%s=%s%c", kernel->defines[i].name, kernel->defines[i].value, 0);
}

tw_status tw_recipe_make(const tw_card *card, const tw_metal_program *program,
                         const tw_metal_kernel *kernel, tw_recipe *out_recipe, tw_error *err)
{
    const char *suffix = strrchr(tw_kernel_file_name(kernel), '.');
    *out_recipe = (tw_recipe){.is_c = kernel->is_c || (suffix && strcmp(suffix, ".c") == 0)};
    if (kernel->path)
        TW_TRY(find_source(kernel->path, out_recipe, err));
    else
        tw_bytes_add(&out_recipe->source, kernel->code, strlen(kernel->code));

    tw_bytes *settings = &out_recipe->settings;
    add_card(card, kernel, settings);
    add_arguments(kernel, settings);
    add_formats(program, kernel, settings);
    tw_bytes_print(settings, "#include <tilework_kernel/%s>\n",
                   out_recipe->is_c ? "plain_c.h" : "common.h");
    add_options(kernel, &out_recipe->options);

    /* Hosts of several kinds may share a home folder. */
    struct utsname host = {0};
    (void)uname(&host);
    tw_digest key = tw_digest_add(tw_headers_digest(), TW_VERSION, sizeof TW_VERSION);
    key = tw_digest_add(key, host.machine, strlen(host.machine));
    const tw_bytes *parts[] = {&out_recipe->path, &out_recipe->source, settings,
                               &out_recipe->options};
    for (size_t i = 0; i < TW_COUNT_OF(parts); i++) {
        if (parts[i]->is_broken)
            return tw_fail_no_memory(err);
        key = tw_digest_add(key, tw_bytes_text(parts[i]), parts[i]->size + 1);
    }
    out_recipe->key = key;
    return TW_OK;
}

void tw_recipe_free(tw_recipe *recipe)
{
    tw_bytes_free(&recipe->path);
    tw_bytes_free(&recipe->source);
    tw_bytes_free(&recipe->settings);
    tw_bytes_free(&recipe->options);
}
