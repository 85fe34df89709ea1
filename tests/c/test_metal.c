/* Users' kernels through the C API. They are plain C, so they need only the host's C compiler. */
#include <ftw.h>
#include <sys/wait.h>
#include <unistd.h>

#include "calling.h"
#include "metal/coroutine.h"

enum {
    CORES = 4,
    SIDE = 32,
    VALUES = CORES * SIDE * SIDE,
    TILE_BYTES = SIDE * SIDE * 4,
};

static tw_coroutine counter;
static double counted;

static void count(void)
{
    tw_coroutine_begin(&counter);
    for (int64_t step = 1;; step++) {
        counted += (double)step / 2;
        tw_coroutine_yield(&counter);
    }
}

static void a_coroutine_keeps_its_state(void)
{
    static _Alignas(16) char stack[1 << 16];
    tw_coroutine_init(&counter, stack, sizeof stack, count);
    for (int turn = 1; turn <= 4; turn++) {
        tw_coroutine_resume(&counter);
        CHECK(counted * 4 == turn * (turn + 1));
    }
}

/* Core x squares tile x as a matrix, and adds the tile that core 0 multicasts. */
static const char reader[] =
    "void kernel_main(void) {\n"
    "    InterleavedAddrGen input = {true, get_common_arg_val(0), 4096};\n"
    "    uint32_t x = get_absolute_logical_x(), room = get_write_ptr(0), flag = get_semaphore(0);\n"
    "    noc_async_read_page(x, input, room);\n"
    "    noc_async_read_page(0, input, room + 4096);\n"
    "    noc_async_read_barrier();\n"
    "    memset((void *)(room + 4096), 0, x ? 4096 : 0);\n"
    "    noc_semaphore_inc(get_noc_addr(18, 18, flag), 1);\n"
    "    if (x == 0) {\n"
    "        noc_semaphore_wait(flag, 4);\n"
    "        uint64_t others = get_noc_multicast_addr(19, 18, 21, 18, 0);\n"
    "        noc_async_write_multicast(room + 4096, others | (room + 4096), 4096, 3);\n"
    "        noc_semaphore_set_multicast(flag, others | flag, 3);\n"
    "    }\n"
    "    noc_semaphore_wait(flag, 4);\n"
    "    cb_push_back(0, get_common_arg_val(1));\n"
    "}\n";
static const char compute[] =
    "void kernel_main(void) {\n"
    "    cb_wait_front(0, 2);\n"
    "    tile_regs_acquire(); copy_tile(0, 1, 0); matmul_tiles(0, 0, 0, 0, 0);\n"
    "    map_tile(NEG, 0, 0, 0); tile_regs_commit();\n"
    "    tile_regs_wait(); pack_tile(0, 1); tile_regs_release();\n"
    "    cb_push_back(1, 1);\n"
    "}\n";
static const char writer[] =
    "void kernel_main(void) {\n"
    "    InterleavedAddrGen output = {true, get_common_arg_val(2), get_tile_size(1)};\n"
    "    cb_wait_front(1, 1);\n"
    "    noc_async_write_page(get_absolute_logical_x(), output, get_read_ptr(1));\n"
    "    noc_async_write_barrier();\n"
    "}\n";

static tw_status launch(tw_device *device, const uint32_t arguments[3], uint64_t seed,
                        uint32_t room)
{
    tw_core_set cores = {{(1 << CORES) - 1}};
    const char *codes[] = {reader, writer, compute};
    tw_metal_kernel kernels[TW_METAL_ROLE_COUNT];
    for (int role = 0; role < TW_METAL_ROLE_COUNT; role++)
        kernels[role] = (tw_metal_kernel){.code = codes[role],
                                          .is_c = true,
                                          .role = (tw_metal_role)role,
                                          .cores = cores,
                                          .common_args = {arguments, 3}};
    tw_metal_cb_format formats[] = {{0, TILE_BYTES, TW_FLOAT32}, {1, TILE_BYTES, TW_FLOAT32}};
    tw_metal_cb cbs[] = {{cores, 2 * TILE_BYTES, 0, &formats[0], 1},
                         {cores, room * TILE_BYTES, 0, &formats[1], 1}};
    tw_metal_semaphore flag = {cores, 0};
    tw_metal_program program = {kernels, cbs, &flag, TW_METAL_ROLE_COUNT, 2, 1, seed};
    return tw_metal_run(device, &program, NULL, &err);
}

static tw_device *open_n150(void)
{
    tw_device *device;
    CHECK_OK(tw_device_open(&(tw_device_options){.card = "n150"}, &device, &err));
    return device;
}

static void a_program_that_does_not_fit_is_refused(void)
{
    tw_device *device = open_n150();
    CHECK_FAILS(launch(device, (uint32_t[3]){0}, 0, 400), TW_ERR_CARD_LIMIT, "beyond max L1 size");
    int x, y;
    CHECK_OK(tw_metal_noc_coordinates(device, 3, 1, &x, &y, &err));
    CHECK(x == 21 && y == 19);
    CHECK_FAILS(tw_metal_noc_coordinates(device, 8, 0, &x, &y, &err), TW_ERR_INVALID, "8 by 8");
    tw_device_release(device);
}

static void check_product(tw_device *device, uint64_t seed)
{
    static float values[CORES][SIDE][SIDE], results[CORES][SIDE][SIDE];
    for (int i = 0; i < VALUES; i++)
        values[i / SIDE / SIDE][i / SIDE % SIDE][i % SIDE] = (float)(i * 7 % 11 - 5);
    tw_array array = tw_array_dense(values, (tw_type){TW_FLOAT32, {3, {CORES, SIDE, SIDE}}});
    tw_tensor *tensors[2];
    for (int i = 0; i < 2; i++)
        tensors[i] =
            call("from_torch", TW_ARGS(TW_ARRAY(&array), tw_named("layout", TW_STRING("TILE")),
                                       tw_named("device", TW_DEVICE(device))));
    uint32_t arguments[] = {(uint32_t)tw_tensor_address(tensors[0]), 1,
                            (uint32_t)tw_tensor_address(tensors[1])};
    CHECK_FAILS(launch(device, arguments, seed, 1), TW_ERR_INVALID, "waits in cb_wait_front(0, 2)");
    arguments[1] = 3;
    CHECK_FAILS(launch(device, arguments, seed, 1), TW_ERR_INVALID, "inline_kernel.c:16, cb_push");
    arguments[1] = 2;
    CHECK_OK(launch(device, arguments, seed, 1));

    array.data = results;
    CHECK_OK(tw_tensor_read(tensors[1], &array, &err));
    for (int i = 0; i < VALUES; i++) {
        int tile = i / SIDE / SIDE, row = i / SIDE % SIDE, column = i % SIDE;
        float sum = values[0][row][column];
        for (int k = 0; k < SIDE; k++)
            sum += values[tile][row][k] * values[tile][k][column];
        CHECK(results[tile][row][column] == -sum);
    }
    tw_tensor_release(tensors[0]);
    tw_tensor_release(tensors[1]);
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place)
{
    (void)file, (void)kind, (void)place;
    return remove(path);
}

static void kernels_run_on_any_threads_and_after_a_fork(void)
{
    /* Under an emulator the host's compiler builds for another processor. */
    if (!TW_RUNS_KERNELS)
        return;
    char cache[] = "/tmp/tilework-kernels-XXXXXX";
    CHECK(mkdtemp(cache) && setenv("TILEWORK_KERNEL_CACHE", cache, 1) == 0);
    tw_device *device = open_n150();
    tw_settings settings;
    CHECK_OK(tw_settings_get(&settings, &err));
    for (settings.threads = 3; settings.threads > 0; settings.threads--) {
        CHECK_OK(tw_settings_set(&settings, &err));
        check_product(device, 0);
        check_product(device, (uint64_t)settings.threads);
    }
    pid_t child = fork();
    check_product(device, 0);
    if (child == 0)
        _exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    tw_device_release(device);
    CHECK(nftw(cache, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0);
}

RUN_TESTS(a_coroutine_keeps_its_state, a_program_that_does_not_fit_is_refused,
          kernels_run_on_any_threads_and_after_a_fork)
