/* An open device: a ledger behind a lock. */
#ifndef TW_DEVICE_DEVICE_H
#define TW_DEVICE_DEVICE_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/table.h"
#include "card/ledger.h"
#include "device/work.h"
#include "tilework/device.h"

typedef struct tw_mesh tw_mesh;
typedef struct tw_shared_operand tw_shared_operand;
typedef struct tw_tape tw_tape;
typedef struct tw_trace tw_trace;
typedef struct tw_program_table tw_program_table;

struct tw_device {
    atomic_int references;
    pthread_mutex_t lock; /* guards the rest, and the buffers of the device's tensors */
    tw_ledger ledger;
    tw_table programs; /* the keys of the program cache */
    tw_trace *traces;
    tw_trace *capture; /* the one of them that is being recorded, or NULL */
    int64_t next_trace_id;
    int queue_count;
    tw_program_table *program_tables;
    bool is_stage;    /* it replays another device's trace */
    bool seeks_cures; /* only a caller's own device: nobody can change the calls of a plan */
    bool is_closed, is_dry_run, skips_program_cache, refuses_new_programs;

    tw_mesh *mesh;                      /* NULL unless it is a mesh, whose own ledger stays empty */
    char name[40];                      /* of a mesh's chip */
    tw_shared_operand *shared_operands; /* of the op that a mesh's chip is running */
    size_t shared_operand_count;

    tw_tape *tapes; /* one for each recorder that listens */
    tw_work work;   /* of the op that is running, while there are tapes */
    bool is_recorded;
    tw_device *next_recorded; /* the recorders' lock guards this */
};

/* As tw_device_open, for a card that need not be in the table. Ignores options->card. */
TW_MUST_USE tw_status tw_device_open_card(const tw_card *card, const tw_device_options *options,
                                          tw_device **out_device, tw_error *err);

/* As tw_device_open, but no recorder hears of it, and it seeks no cures. */
TW_MUST_USE tw_status tw_device_open_unrecorded(const tw_device_options *options,
                                                tw_device **out_device, tw_error *err);

tw_device *tw_device_retain(tw_device *device);

/* Both accept NULL, which stands for the host. A thread may lock again. */
void tw_device_lock(tw_device *device);
void tw_device_unlock(tw_device *device);

/* The program cache. Each of these locks the device. */
size_t tw_device_program_count(tw_device *device);
void tw_device_clear_programs(tw_device *device);
void tw_device_keep_programs(tw_device *device, bool keeps);
void tw_device_allow_new_programs(tw_device *device, bool allows);

/* Takes the room of `spec` until the program cache is cleared. Hold the lock around it. */
TW_MUST_USE tw_status tw_device_keep_table(tw_device *device, const tw_spec *spec, tw_error *err);

#endif
