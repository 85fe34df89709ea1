/* Recorders that start and stop while other threads open devices, call ops and drop the devices. */
#include <string.h>

#include "check.h"
#include "device/recorder.h"
#include "tilework/ttnn.h"

enum {
    THREADS = 3,
    DEVICES = 20,
    OPS = 10,
};

static void *use_devices(void *unused)
{
    tw_error error;
    for (int round = 0; round < DEVICES; round++) {
        tw_device *device;
        CHECK(tw_device_open(&(tw_device_options){"n150"}, &device, &error) == TW_OK);
        tw_recorder *own = tw_recorder_start();
        for (int i = 0; i < OPS; i++) {
            tw_ttnn_results results;
            CHECK(tw_ttnn_call("empty",
                               TW_ARGS(TW_LIST(TW_INT(32), TW_INT(32 + 32 * (i % 2))),
                                       TW_DTYPE(TW_BFLOAT16), TW_STRING("TILE"), TW_DEVICE(device)),
                               (tw_source){"test.c", 1}, &results, &error) == TW_OK);
            tw_ttnn_results_release(&results);
        }
        if (round % 2)
            tw_recorder_stop(own);
        tw_device_release(device);
        tw_recorder_destroy(own);
    }
    return unused;
}

static void test_each_device_has_its_own_tape(void)
{
    tw_recorder *recorder = tw_recorder_start();
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, use_devices, NULL) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    tw_recorder_stop(recorder);
    CHECK(!tw_recorders_listen() && !recorder->is_broken);

    CHECK(recorder->recording_count == (size_t)THREADS * DEVICES);
    for (size_t i = 0; i < recorder->recording_count; i++) {
        const tw_tape *tape = recorder->recordings[i].tape;
        CHECK(tape->op_count == OPS && tape->site_count == 2 && tape->spec_count == 2);
        CHECK(strcmp(tape->letters + tape->sites[0].file, "test.c") == 0);
    }
    int64_t dram, l1;
    tw_recorder_peaks(recorder, &dram, &l1);
    CHECK(dram == (int64_t)12 * 2048 && l1 == 0);
    tw_recorder_destroy(recorder);
}

RUN_TESTS(test_each_device_has_its_own_tape)
