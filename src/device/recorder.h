/* A recorder keeps a tape of every device that a user has open, and the tapes of the compiled
 * models that are called. Several may listen at once, and each hears all threads. Hold no device's
 * lock around what is declared here. */
#ifndef TW_DEVICE_RECORDER_H
#define TW_DEVICE_RECORDER_H

#include "device/tape.h"

typedef struct tw_recording {
    tw_tape *tape;
    double called_at; /* of a compiled model, whose calls share one tape; zero for a device */
} tw_recording;

/* Read its fields once it has stopped. */
typedef struct tw_recorder {
    struct tw_recorder *next; /* that is listening */
    bool is_broken;           /* the host had no room for a tape */
    TW_GROWING(tw_recording, recording);
} tw_recorder;

/* NULL if the host is out of memory. */
tw_recorder *tw_recorder_start(void);

/* Waits for the ops that are running. It may be called again. */
void tw_recorder_stop(tw_recorder *recorder);

/* Accepts NULL. */
void tw_recorder_destroy(tw_recorder *recorder);

/* So far, on the fullest device: DRAM over all banks, and L1 of one core. */
void tw_recorder_peaks(tw_recorder *recorder, int64_t *out_dram, int64_t *out_l1);

bool tw_recorders_listen(void);

/* A call of a compiled model. A NULL `tape` stands for one that could not be made. */
void tw_recorders_add_call(tw_tape *tape);

/* Recorders hear a device between these two. The planner's own devices are never added. */
void tw_recorders_add_device(tw_device *device);
void tw_recorders_remove_device(tw_device *device);

#endif
