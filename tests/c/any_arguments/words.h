/* A TT-NN call as words between spaces, which can be changed at random, printed and read back:
 *
 *     concat tensors= ( tensor( ( 2 3 ) bfloat16 TILE ) same( 0 ) ) dim= -1
 *
 * `tensor(`, `host(` and `array(` take the fields of OPERAND_SCHEMA, and `same(` the number of an
 * earlier tensor. `device` and `file` stand for the test's own. */
#ifndef TW_TESTS_WORDS_H
#define TW_TESTS_WORDS_H

#include "ttnn/call.h"

/* Values count up to `values` and start again; if that is negative, they are random bits.
 * By default floats count up to 7, and integers, which may be indexes, are zero. */
#define OPERAND_SCHEMA                                                                             \
    "Shape shape, str dtype, Layout layout=ROW_MAJOR, MemoryConfig? memory_config=None, *, "       \
    "int? values=None, size tile_height=0, size padding=0, bool is_freed=False"

enum {
    MOST_WORDS = 512,
    MOST_OPERANDS = 32,
    MOST_REAL_BYTES = 1 << 20 /* of a tensor with values; larger ones are tried in dry runs */
};

/* The first is the op's name. */
typedef struct words {
    int count;
    char at[MOST_WORDS][64];
} words;

/* Adds the words of the text before the word `position`, and returns the position after them. */
int insert_words(words *call, int position, const char *format, ...) TW_PRINTF(3);
void remove_words(words *call, int first, int end);
bool opens_list(const char *word);

/* The position after the value that starts at `position`. */
int end_of_value(const words *call, int position);
void print_words(const words *call);

typedef struct arguments {
    tw_arg items[MOST_WORDS];
    size_t count, used; /* the call's own come first, and then the items of lists */
    char names[MOST_WORDS][64];
    tw_tensor *tensors[MOST_OPERANDS];
    tw_array arrays[MOST_OPERANDS];
    size_t tensor_count, array_count;

    tw_device *device;
    const char *file;
    bool is_dry, copies_aliases;
    bool has_large_operand, names_device, has_values_that_matter;
} arguments;

/* False if an operand cannot exist. `made` has its device, file and mode; release it either way. */
bool make_arguments(const words *call, arguments *made);
void release_arguments(arguments *made);

/* mutations.c */

void make_up_call(words *call, const tw_schema *schema);
void mutate_call(words *call, const tw_schema *schema);

#endif
