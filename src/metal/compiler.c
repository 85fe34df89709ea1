#include "metal/compiler.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "metal/headers.h"
#include "metal/recipe.h"

#ifdef __APPLE__
extern char **environ;
#define st_mtim st_mtimespec
#endif

#define SHARED_OPTIONS "-O2 -fPIC -fvisibility=hidden -fno-strict-aliasing -U_FORTIFY_SOURCE -pipe "

/* hooks.h says what the instrumentation is for. */
static const char kernel_options[] = SHARED_OPTIONS
    "-fsanitize=thread,integer-divide-by-zero,bounds -fsanitize-coverage=trace-pc "
    "-fno-delete-null-pointer-checks -fwrapv -Wno-int-to-pointer-cast -Werror=return-type "
    "-Werror=frame-larger-than=65536 -Werror=vla -Werror=alloca "
    "-fdiagnostics-color=never -MMD "
    "-shared -nostdlib -Wl,-z,defs,-z,now,--wrap=memcpy,--wrap=memmove,--wrap=memset,"
    "--wrap=memcmp";

/* On a card a pointer fits 32 bits; the last two options have GCC and Clang take that cast. */
static const char cxx_options[] = "-x c++ -std=c++17 -fno-exceptions -fno-rtti "
                                  "-fno-threadsafe-statics -fpermissive -fms-extensions";
static const char c_options[] = "-x c -std=c11 -Wno-pointer-to-int-cast "
                                "-Werror=implicit-function-declaration";

/* Keeps constructors from the loader: they run on each core, as on a card. All that a kernel
 * can write then lies from tw_globals on. */
static const char linker_script[] =
    "SECTIONS { .tw_globals : { . = ALIGN(8); tw_globals = .; tw_constructors = .;\n"
    "  KEEP(*(SORT(.init_array.*))) KEEP(*(.init_array)) tw_constructors_end = .;\n"
    "  *(.data .data.*) } } INSERT AFTER .data;\n";

typedef struct build {
    const tw_metal_kernel *kernel;
    tw_recipe recipe;
    tw_bytes folder;
    pid_t process; /* 0 unless it runs */
} build;

typedef struct workshop {
    tw_bytes folder; /* empty until something is compiled */
    struct timespec opened;
} workshop;

/* A command is its words, each ended by a zero. */
static void add_words(tw_bytes *command, const char *words)
{
    for (words += strspn(words, " "); *words; words += strspn(words, " ")) {
        int length = (int)strcspn(words, " ");
        tw_bytes_print(command, "%.*s%c", length, words, 0);
        words += length;
    }
}

static void add_path(tw_bytes *command, const char *option, const tw_bytes *folder,
                     const char *name)
{
    add_words(command, option);
    tw_bytes_print(command, "%s/%s%c", tw_bytes_text(folder), name, 0);
}

/* Gives an errno. */
static int spawn(const tw_bytes *command, const char *log, pid_t *out_process)
{
    char **words = (char **)calloc(command->size + 1, sizeof *words);
    posix_spawn_file_actions_t files;
    if (!words || command->is_broken || posix_spawn_file_actions_init(&files) != 0) {
        free((void *)words);
        return ENOMEM;
    }
    for (size_t at = 0, count = 0; at < command->size; at += strlen(command->data + at) + 1)
        words[count++] = command->data + at;
    int failure = ENOMEM;
    if (words[0] && !posix_spawn_file_actions_addopen(&files, 0, "/dev/null", O_RDONLY, 0) &&
        !posix_spawn_file_actions_addopen(&files, 1, log, O_WRONLY | O_CREAT | O_TRUNC, 0600) &&
        !posix_spawn_file_actions_adddup2(&files, 1, 2))
        failure = posix_spawnp(out_process, words[0], &files, NULL, words, environ);
    posix_spawn_file_actions_destroy(&files);
    free((void *)words);
    return failure;
}

/* Takes over `options`. What the compiler says goes to the file "log" of `folder`. */
static tw_status start(bool is_c, tw_bytes *options, const tw_bytes *folder, pid_t *out_process,
                       tw_error *err)
{
    static const char *const usual[][4] = {{"c++", "g++", "clang++"}, {"cc", "gcc", "clang"}};
    const char *variable = is_c ? "CC" : "CXX", *chosen[] = {getenv(variable), NULL};
    bool is_chosen = chosen[0] && chosen[0][strspn(chosen[0], " ")];
    int failure = ENOENT;
    for (const char *const *name = is_chosen ? chosen : usual[is_c]; *name && failure; name++) {
        tw_bytes command = {.is_broken = options->is_broken}, log = {0};
        add_words(&command, *name);
        tw_bytes_add(&command, options->data, options->size);
        add_path(&log, "", folder, "log");
        failure = log.is_broken ? ENOMEM : spawn(&command, log.data, out_process);
        tw_bytes_free(&command);
        tw_bytes_free(&log);
    }
    tw_bytes_free(options);
    if (!failure)
        return TW_OK;
    *out_process = 0;
    if (failure == ENOMEM)
        return tw_fail_no_memory(err);
    return tw_fail(err, TW_ERR_INVALID,
                   "kernels need a %s compiler, and %.200s cannot be started: %s; install GCC or "
                   "Clang, or set %s to one",
                   is_c ? "C" : "C++", is_chosen ? chosen[0] : usual[is_c][0], strerror(failure),
                   variable);
}

static tw_status read_from(const tw_bytes *folder, const char *name, tw_bytes *content,
                           tw_error *err)
{
    tw_bytes path = {0};
    add_path(&path, "", folder, name);
    tw_status status =
        path.is_broken ? tw_fail_no_memory(err) : tw_bytes_read(content, path.data, err);
    tw_bytes_free(&path);
    return status;
}

static void remove_all(char *text, const char *part)
{
    size_t length = strlen(part);
    for (char *at = strstr(text, part); at; at = strstr(at, part))
        memmove(at, at + length + (at[length] == '/'),
                strlen(at + length + (at[length] == '/')) + 1);
}

static tw_status quote_log(const workshop *shop, const tw_bytes *folder, tw_error *err)
{
    tw_bytes log = {0};
    if (read_from(folder, "log", &log, NULL) == TW_OK) {
        remove_all(log.data, tw_bytes_text(folder));
        remove_all(log.data, tw_bytes_text(&shop->folder));
    }
    const char *text = tw_bytes_text(&log);
    /* Warnings must not crowd out the first error. */
    const char *error = strstr(text, "error"), *from = text;
    if (error && error - text > 1500)
        from = strchr(error - 1500, '\n');
    tw_error_set(err, "it does not compile:\n%.3400s", from ? from : text);
    if (strstr(text, "kernel_main") && strstr(text, "undefined"))
        tw_error_append(err, "\nThis kind of kernel starts at `void kernel_main()`.");
    if (strstr(text, "math_main") && strstr(text, "undefined"))
        tw_error_append(err, "\nA compute kernel starts at `namespace NAMESPACE { void MAIN {`.");
    tw_bytes_free(&log);
    return TW_ERR_INVALID;
}

/* Where the process ignores SIGCHLD there is no status, and a missing output must tell. */
static bool succeeds(pid_t *process)
{
    int status = 0;
    while (waitpid(*process, &status, 0) < 0 && errno == EINTR)
        continue;
    *process = 0;
    return status == 0;
}

static tw_status open_workshop(workshop *shop, bool is_c, tw_error *err)
{
    tw_status status = tw_cache_make_workshop(&shop->folder, err);
    if (status != TW_OK) {
        tw_bytes_free(&shop->folder);
        return status;
    }
    const char *folder = shop->folder.data;
    TW_TRY(tw_headers_write(folder, err));
    TW_TRY(tw_write_into(folder, "kernel.ld", linker_script, strlen(linker_script), err));

    tw_bytes options = {0};
    add_path(&options, SHARED_OPTIONS "-w -fno-builtin -c -x c", &shop->folder,
             "include/tilework_kernel/hooks.h");
    add_path(&options, "-o", &shop->folder, "hooks.o");
    pid_t process;
    TW_TRY(start(is_c, &options, &shop->folder, &process, err));
    if (!succeeds(&process))
        return quote_log(shop, &shop->folder, err);
    (void)clock_gettime(CLOCK_REALTIME, &shop->opened);
    return TW_OK;
}

static tw_status start_build(workshop *shop, build *job, size_t number, tw_error *err)
{
    const tw_recipe *recipe = &job->recipe;
    if (!shop->folder.size)
        TW_TRY(open_workshop(shop, recipe->is_c, err));
    tw_bytes_print(&job->folder, "%s/%zu", shop->folder.data, number);
    if (job->folder.is_broken)
        return tw_fail_no_memory(err);
    const char *name = tw_kernel_file_name(job->kernel), *folder = job->folder.data;
    TW_TRY(tw_write_into(folder, "settings.h", recipe->settings.data, recipe->settings.size, err));
    if (!recipe->path.size)
        TW_TRY(tw_write_into(folder, name, recipe->source.data, recipe->source.size, err));

    tw_bytes options = {0};
    add_words(&options, kernel_options);
    add_path(&options, "-I", &shop->folder, "include");
    tw_bytes_add(&options, recipe->options.data, recipe->options.size);
    add_path(&options, "-iquote . -include", &job->folder, "settings.h");
    add_path(&options, "-MT kernel -MF", &job->folder, "headers");
    add_path(&options, "-o", &job->folder, "kernel.so");
    add_path(&options, "-T", &shop->folder, "kernel.ld");
    add_path(&options, "", &shop->folder, "hooks.o");
    add_words(&options, recipe->is_c ? c_options : cxx_options);
    if (recipe->path.size)
        tw_bytes_add(&options, recipe->path.data, recipe->path.size + 1);
    else
        add_path(&options, "", &job->folder, name);
    add_words(&options, "-lm -lc -lgcc");
    return start(recipe->is_c, &options, &job->folder, &job->process, err);
}

/* Unescapes, in place, the next path of a Makefile rule. NULL after the last. */
static char *next_path(char **cursor)
{
    char *from = *cursor;
    while (*from == ' ' || *from == '\n' || (from[0] == '\\' && from[1] == '\n'))
        from++;
    char *path = *from ? from : NULL, *to = from;
    for (; *from && *from != ' ' && *from != '\n'; *to++ = *from++)
        from += (from[0] == '\\' && (from[1] == ' ' || from[1] == '#')) ||
                (from[0] == '$' && from[1] == '$');
    *cursor = from + (*from != 0);
    *to = 0;
    return path;
}

static bool is_older(const char *path, struct timespec than)
{
    struct stat file;
    struct timespec now;
    if (stat(path, &file) != 0 || clock_gettime(CLOCK_REALTIME, &now) != 0)
        return false;
    /* A time in the future is another machine's clock, and says nothing. */
    return file.st_mtim.tv_sec < than.tv_sec || file.st_mtim.tv_sec > now.tv_sec ||
           (file.st_mtim.tv_sec == than.tv_sec && file.st_mtim.tv_nsec < than.tv_nsec);
}

/* False if the compiler may have seen something else than the files now hold. */
static bool list_headers(const workshop *shop, const build *job, tw_binary *binary)
{
    tw_bytes rule = {0};
    bool is_sure = read_from(&job->folder, "headers", &rule, NULL) == TW_OK;
    const char *ours = strrchr(tw_bytes_text(&shop->folder), '/');
    char *cursor = rule.data;
    is_sure = is_sure && ours && next_path(&cursor);
    for (char *path; is_sure && (path = next_path(&cursor)) != NULL;)
        if (!strstr(path, ours))
            is_sure = tw_binary_add_header(binary, path) && is_older(path, shop->opened);
    tw_bytes_free(&rule);
    return is_sure;
}

static tw_status finish_build(const workshop *shop, build *job, tw_module **out_module,
                              tw_error *err)
{
    tw_binary binary = {0};
    tw_status status = succeeds(&job->process)
                           ? read_from(&job->folder, "kernel.so", &binary.library, err)
                           : TW_ERR_INVALID;
    if (status == TW_ERR_INVALID)
        status = quote_log(shop, &job->folder, err);
    if (status == TW_OK) {
        bool lasts = list_headers(shop, job, &binary);
        *out_module = tw_cache_add(job->recipe.key, &binary, lasts);
        status = *out_module ? TW_OK : tw_fail_no_memory(err);
    }
    tw_binary_free(&binary);
    return status;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place)
{
    (void)file, (void)kind, (void)place;
    (void)remove(path);
    return 0;
}

static tw_status blame(tw_status status, const build *jobs, size_t index, tw_error *err)
{
    if (status != TW_OK)
        tw_error_prepend(err, "in kernels[%zu] (the %s kernel %.100s), ", index,
                         tw_role_names[jobs[index].kernel->role],
                         tw_kernel_file_name(jobs[index].kernel));
    return status;
}

static tw_status build_all(workshop *shop, build *jobs, size_t count, int threads,
                           tw_module **modules, tw_error *err)
{
    for (size_t next = 0, oldest = 0; oldest < count;) {
        if (next < count && next - oldest < (size_t)threads) {
            modules[next] = tw_cache_find(jobs[next].recipe.key);
            if (!modules[next])
                TW_TRY(blame(start_build(shop, &jobs[next], next, err), jobs, next, err));
            next++;
            continue;
        }
        if (jobs[oldest].process)
            TW_TRY(
                blame(finish_build(shop, &jobs[oldest], &modules[oldest], err), jobs, oldest, err));
        oldest++;
    }
    return TW_OK;
}

tw_status tw_metal_compile(const tw_card *card, const tw_metal_program *program, int threads,
                           tw_module **out_modules, tw_error *err)
{
    size_t count = program->kernel_count;
    build *jobs = calloc(count + 1, sizeof *jobs);
    if (!jobs)
        return tw_fail_no_memory(err);
    tw_status status = TW_OK;
    for (size_t i = 0; status == TW_OK && i < count; i++) {
        jobs[i].kernel = &program->kernels[i];
        status = blame(tw_recipe_make(card, program, jobs[i].kernel, &jobs[i].recipe, err), jobs, i,
                       err);
    }
    workshop shop = {0};
    if (status == TW_OK)
        status = build_all(&shop, jobs, count, threads, out_modules, err);

    for (size_t i = 0; i < count; i++) {
        if (jobs[i].process)
            (void)succeeds(&jobs[i].process);
        tw_recipe_free(&jobs[i].recipe);
        tw_bytes_free(&jobs[i].folder);
    }
    if (shop.folder.size)
        (void)nftw(shop.folder.data, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    tw_bytes_free(&shop.folder);
    free(jobs);
    return status;
}
