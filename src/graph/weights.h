/* The inside of a set of weights. Everything here needs the lock. */
#ifndef TW_GRAPH_WEIGHTS_H
#define TW_GRAPH_WEIGHTS_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/mapping.h"
#include "base/table.h"
#include "tensor/view.h"
#include "tilework/graph.h"

/* Each binding gets a later stamp than any before. A result carries the latest among its sources.
 */
typedef uint64_t tw_stamp;
#define TW_STAMP_NEVER ((tw_stamp)0)
#define TW_STAMP_OF_NO_WEIGHT ((tw_stamp)1)

typedef struct tw_slot {
    tw_array array;
    tw_stamp stamp;
    size_t span; /* bytes from the array's first element to the end of its last */
    uint64_t sample;
    void *dense; /* our copy of an array that is not dense; made when first needed */
    size_t dense_bytes;
    bool is_folded; /* some program reads it as a weight, not as a state */
} tw_slot;

/* Something folded or packed from weights, found by the recipe that makes it. */
typedef struct tw_derived {
    void *data;
    size_t bytes, users;
    tw_stamp stamp;
} tw_derived;

struct tw_weights {
    pthread_mutex_t lock;
    atomic_size_t references;
    tw_stamp latest;
    tw_slot *slots;
    size_t slot_count, slot_capacity;
    tw_derived *derived;
    size_t derived_count, derived_capacity;
    tw_table slot_numbers, derived_numbers; /* each gives an index plus one */
    const tw_mapping *mapping;              /* the file that the weights lie in, if any */
};

/* Needs no lock. */
tw_weights *tw_weights_retain(tw_weights *weights);

/* The dense values of a weight that must have `type`. */
TW_MUST_USE tw_status tw_weights_find(tw_weights *weights, const char *name, const tw_type *type,
                                      void **out_data, tw_stamp *out_stamp, tw_error *err);

/* The number, from 1, of the slot of a state that must have `type`. A number found before is kept.
 */
TW_MUST_USE tw_status tw_weights_find_state(tw_weights *weights, const char *name,
                                            const tw_type *type, size_t *number, tw_error *err);
void tw_weights_state_changed(tw_weights *weights, size_t number);

/* Counts one more user of a result, which has no data until someone computes it. */
TW_MUST_USE tw_status tw_weights_use(tw_weights *weights, tw_digest recipe, size_t bytes,
                                     size_t *out_index, tw_error *err);
void tw_weights_stop_using(tw_weights *weights, size_t index);

#endif
