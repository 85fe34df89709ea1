/* What a loaded program keeps of its file. */
#ifndef TW_PROGRAM_FILE_LOADED_H
#define TW_PROGRAM_FILE_LOADED_H

#include "base/mapping.h"
#include "graph/weights.h"

typedef struct tw_loaded_file {
    tw_mapping *mapping;
    uint64_t checksum;
    bool has_changed;
    unsigned char *states;
    size_t state_bytes;
} tw_loaded_file;

/* Call before the weights are read. Fails if the file was written in place, which would give wrong
 * values or SIGBUS. Takes the lock of `weights`. Accepts a NULL `file`. */
TW_MUST_USE tw_status tw_loaded_file_check(tw_loaded_file *file, tw_weights *weights,
                                           tw_error *err);

/* Accepts NULL. */
void tw_loaded_file_close(tw_loaded_file *file);

#endif
