#include "device/recorder.h"

#include <stdlib.h>

#include "base/cpu.h"
#include "base/lock.h"
#include "base/memory.h"
#include "base/numbers.h"

/* Guards both lists and the recorders in them. It is taken before the lock of a device. */
static pthread_mutex_t lists_lock = PTHREAD_MUTEX_INITIALIZER;
static tw_device *devices;
static _Atomic(tw_recorder *) recorders;

static bool has_room(tw_recorder *recorder)
{
    recorder->is_broken |= !tw_reserve((void *)&recorder->recordings, &recorder->recording_capacity,
                                       recorder->recording_count + 1, sizeof(tw_recording));
    return !recorder->is_broken;
}

static void listen_to(tw_recorder *recorder, tw_device *device)
{
    tw_tape *tape = has_room(recorder) ? tw_tape_attach(device) : NULL;
    if (tape)
        recorder->recordings[recorder->recording_count++] = (tw_recording){tape};
    else
        recorder->is_broken = true;
}

tw_recorder *tw_recorder_start(void)
{
    tw_recorder *recorder = calloc(1, sizeof *recorder);
    if (!recorder)
        return NULL;
    tw_lock(&lists_lock);
    for (tw_device *device = devices; device; device = device->next_recorded) {
        tw_device_lock(device);
        if (!device->is_closed)
            listen_to(recorder, device);
        tw_device_unlock(device);
    }
    recorder->next = recorders;
    recorders = recorder;
    tw_unlock(&lists_lock);
    return recorder;
}

void tw_recorder_stop(tw_recorder *recorder)
{
    tw_lock(&lists_lock);
    if (recorders == recorder)
        recorders = recorder->next;
    for (tw_recorder *other = recorders; other; other = other->next)
        if (other->next == recorder)
            other->next = recorder->next;
    for (size_t i = 0; i < recorder->recording_count; i++) {
        tw_tape *tape = recorder->recordings[i].tape;
        tw_tape_detach(tape);
        recorder->is_broken |= tape->is_broken;
    }
    tw_unlock(&lists_lock);
}

void tw_recorder_destroy(tw_recorder *recorder)
{
    if (!recorder)
        return;
    tw_recorder_stop(recorder);
    for (size_t i = 0; i < recorder->recording_count; i++)
        tw_tape_release(recorder->recordings[i].tape);
    free(recorder->recordings);
    free(recorder);
}

void tw_recorder_peaks(tw_recorder *recorder, int64_t *out_dram, int64_t *out_l1)
{
    *out_dram = *out_l1 = 0;
    tw_lock(&lists_lock);
    for (size_t i = 0; i < recorder->recording_count; i++) {
        const tw_tape *tape = recorder->recordings[i].tape;
        tw_device_lock(tape->device);
        *out_dram = tw_max(*out_dram, tape->dram_peak * tape->card.dram_banks);
        *out_l1 = tw_max(*out_l1, tape->l1_peak);
        tw_device_unlock(tape->device);
    }
    tw_unlock(&lists_lock);
}

bool tw_recorders_listen(void)
{
    return recorders != NULL;
}

void tw_recorders_add_call(tw_tape *tape)
{
    tw_lock(&lists_lock);
    for (tw_recorder *recorder = recorders; recorder; recorder = recorder->next) {
        if (tape && has_room(recorder))
            recorder->recordings[recorder->recording_count++] =
                (tw_recording){tw_tape_retain(tape), tw_seconds_now()};
        else
            recorder->is_broken = true;
    }
    tw_unlock(&lists_lock);
}

void tw_recorders_add_device(tw_device *device)
{
    tw_lock(&lists_lock);
    tw_device **last = &devices;
    while (*last)
        last = &(*last)->next_recorded;
    *last = device;
    device->is_recorded = true;
    for (tw_recorder *recorder = recorders; recorder; recorder = recorder->next)
        listen_to(recorder, device);
    tw_unlock(&lists_lock);
}

void tw_recorders_remove_device(tw_device *device)
{
    if (!device->is_recorded)
        return;
    tw_lock(&lists_lock);
    tw_device **link = &devices;
    while (*link != device)
        link = &(*link)->next_recorded;
    *link = device->next_recorded;
    while (device->tapes)
        tw_tape_detach(device->tapes);
    tw_unlock(&lists_lock);
}
