/* A graph as the public calls that make it, and its compile options, in the bytes of a .twp file.
 */
#ifndef TW_PROGRAM_FILE_LISTING_H
#define TW_PROGRAM_FILE_LISTING_H

#include "tilework/program.h"

/* A weight or a state. */
typedef struct tw_listed_tensor {
    size_t name_at; /* in the listing's bytes */
    tw_type type;
    bool is_state;
} tw_listed_tensor;

/* All zeros is an empty listing. */
typedef struct tw_listing {
    char *bytes;
    size_t size, capacity;
    tw_listed_tensor *tensors;
    size_t tensor_count, tensor_capacity;
    const char *obstacle; /* why no file can hold this graph; NULL if one can */
} tw_listing;

/* Leaves out the calls and the weights that no output or update depends on. Free the listing on
 * failure too. */
TW_MUST_USE tw_status tw_listing_write(tw_listing *listing, const tw_graph *graph,
                                       const tw_compile_options *options, tw_error *err);

/* Makes the calls in `listing->bytes`, which may hold anything, on a new graph, and fills in
 * `listing->tensors`. The options borrow from the listing. */
TW_MUST_USE tw_status tw_listing_replay(tw_listing *listing, tw_graph *graph,
                                        tw_compile_options *out_options, tw_error *err);

/* False if the host is out of memory. */
bool tw_listing_add_tensor(tw_listing *listing, tw_listed_tensor tensor);

/* The compile options that a file keeps, all of them text. NULL past the last. */
const char **tw_listed_option(tw_compile_options *options, size_t index, const char **out_name);

size_t tw_listed_bytes(const tw_listed_tensor *tensor);

void tw_listing_free(tw_listing *listing);

#endif
