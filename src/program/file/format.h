/* The layout of a .twp file; docs/program-files.md describes it. Files of every version must stay
 * readable, so nothing here may change its meaning. */
#ifndef TW_PROGRAM_FILE_FORMAT_H
#define TW_PROGRAM_FILE_FORMAT_H

#include <stdint.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Program files are little-endian, and their weights are used where they lie"
#endif

#define TWP_MAGIC "\x89TWP\r\n\x1A\n"

enum {
    TWP_VERSION = 1,
    TWP_ALIGNMENT = 64,
    TWP_MAX_LISTING_BYTES = 64 << 20,
    TWP_MAX_ARGS = 32,
    TWP_MAX_ITEMS = 1 << 20, /* in all the lists of a call, and among its results */
    TWP_MAX_SOURCE_FILES = 1024,
};

/* The same in every version, so that any release can tell a newer file from a damaged one. */
typedef struct twp_header {
    char magic[8];
    uint64_t version;
    uint64_t file_size;
    uint64_t checksum; /* of the fields above */
} twp_header;

/* Then come an offset for each tensor, the listing, the tensors, and a checksum of all before it.
 */
typedef struct twp_front {
    twp_header header;
    uint64_t tensor_count;
    uint64_t listing_size;
} twp_front;

typedef enum twp_record {
    TWP_OPTION = 'C',
    TWP_INPUT = 'I',
    TWP_WEIGHT = 'W',
    TWP_STATE = 'S',
    TWP_SOURCE = 'L',
    TWP_CALL = 'A',
    TWP_OUTPUT = 'O',
    TWP_UPDATE = 'U',
} twp_record;

typedef enum twp_arg_tag {
    TWP_NONE = 'n',
    TWP_BOOL = 'b',
    TWP_INT = 'i',
    TWP_FLOAT = 'f',
    TWP_STRING = 's',
    TWP_DTYPE = 'd',
    TWP_VALUE = 'v',
    TWP_LIST = 'l',
} twp_arg_tag;

#endif
