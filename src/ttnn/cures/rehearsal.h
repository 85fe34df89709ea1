/* Tries a call that the ledger refused again, with a change, in a dry run on a copy of the card. */
#ifndef TW_TTNN_REHEARSAL_H
#define TW_TTNN_REHEARSAL_H

#include "card/holders.h"
#include "ttnn/call.h"

enum {
    TW_MOST_SETTINGS = 8,
    TW_MOST_HOLDERS = 3,
};

/* An argument of the call, or a field of the config object that it has as `config`. */
typedef struct tw_setting {
    const char *config, *name;
    tw_arg value;
} tw_setting;

typedef enum tw_action {
    TW_DEALLOCATE,
    TW_REALLOCATE,
    TW_MOVE_TO_DRAM,
} tw_action;

/* Zero changes nothing. */
typedef struct tw_change {
    tw_setting settings[TW_MOST_SETTINGS];
    int setting_count;

    /* Done to these tensors just before the call. */
    tw_action action;
    const tw_holder *holders[TW_MOST_HOLDERS];
    int holder_count;

    /* The live tensors of this line are made with another dtype, in rows, or in DRAM. */
    const tw_origin *line;
    tw_dtype dtype;
    bool in_rows, in_dram;

    /* The device is opened with another size of TW_L1_SMALL or TW_TRACE. */
    tw_buffer_type region;
    int64_t region_size;

    bool clears_programs;
} tw_change;

/* TW_OK if the call then runs without a warning, and TW_ERR_CARD_LIMIT if it still does not fit.
 * The call's device must be locked, and is left as it is. */
tw_status tw_rehearse(const tw_call *call, const tw_change *change);

/* As an argument. */
extern const tw_arg tw_dram_config;

#endif
