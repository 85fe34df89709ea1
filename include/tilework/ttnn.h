/* Calling TT-NN ops by name.
 *
 * Arguments follow the op's schema, as they would in Python: first by position, then by name.
 *
 *   an enum member    its name: TW_STRING("TILE")
 *   a config object   a list of its class name and then its fields:
 *                     TW_LIST(TW_STRING("MemoryConfig"), TW_STRING("INTERLEAVED"), TW_STRING("L1"))
 *   a grid's size     the list (x, y)
 *   a set of cores    a list of rectangles (first x, first y, last x, last y)
 *   a torch tensor    TW_ARRAY(&array) */
#ifndef TILEWORK_TTNN_H
#define TILEWORK_TTNN_H

#include "tilework/device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Tensors, numbers and None. Neighbours with the same name make one tuple in Python. */
typedef struct tw_ttnn_results {
    tw_arg *items;
    size_t count;
    bool is_list;  /* Python returns a list, even of one item */
    char *warning; /* what a card would do differently, or NULL */
} tw_ttnn_results;

/* `name` has no "ttnn." in front. `source` is the caller's line, which memory errors quote. The
 * caller owns *out_results, which is empty on failure. Ops on one device take turns. */
TW_API TW_MUST_USE tw_status tw_ttnn_call(const char *name, const tw_arg *args, size_t arg_count,
                                          tw_source source, tw_ttnn_results *out_results,
                                          tw_error *err);

/* Releases the tensors too: retain those that you keep. */
TW_API void tw_ttnn_results_release(tw_ttnn_results *results);

/* The ops that tw_ttnn_call knows; NULL past the last. */
TW_API const char *tw_ttnn_op_name(size_t index);

/* The parameters of an op or of a config class, as text for people; NULL if there is none. */
TW_API const char *tw_ttnn_schema(const char *name);

#ifdef __cplusplus
}
#endif
#endif
