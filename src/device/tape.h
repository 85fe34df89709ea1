/* What happened on one device while a recorder listened. The device's lock guards a tape while it
 * is attached; afterwards it never changes.
 *
 * Texts, specs, sites and programs are kept once each and known by their numbers, so an op in a
 * loop costs only its row and its marks. No function here fails: a tape that the host has no room
 * for becomes broken, and its reader says so. */
#ifndef TW_DEVICE_TAPE_H
#define TW_DEVICE_TAPE_H

#include "device/tensor.h"

/* An offset into the tape's texts. Zero is the empty text. */
typedef uint32_t tw_text_number;

typedef struct tw_taped_argument {
    tw_text_number name, value;
} tw_taped_argument;

/* An op at a line, with all its arguments but the specs of its tensors. */
typedef struct tw_site {
    tw_text_number op, file;
    int line;
    size_t first_argument, argument_count;
} tw_site;

typedef struct tw_taped_spec {
    tw_spec spec;
    int64_t block_size;   /* what it takes of each bank */
    int64_t stored_bytes; /* with the padding of tiles and rows, but not of shards */
} tw_taped_spec;

/* The circular buffers of one program. An estimate has only its size. */
typedef struct tw_taped_program {
    tw_core_set cores;
    tw_text_number parts; /* a line for each buffer: its bytes, a space and its name */
} tw_taped_program;

typedef enum tw_mark_kind {
    TW_MARK_INPUT,                      /* a spec and an address */
    TW_MARK_OUTPUT,                     /* the same */
    TW_MARK_ALLOCATE,                   /* the same */
    TW_MARK_FREE,                       /* a buffer type and an address */
    TW_MARK_CIRCULAR_BUFFERS,           /* a program and a size */
    TW_MARK_ESTIMATED_CIRCULAR_BUFFERS, /* a size */
    TW_MARK_TEMPORARY,                  /* a buffer type and a size */
    TW_MARK_ORIGIN, /* the site of the next buffer, which is older than the tape */
} tw_mark_kind;

/* In place of an address. An empty or a freed tensor has no buffer. */
enum {
    TW_ON_HOST = -1,
    TW_NO_BUFFER = -2,
};

typedef struct tw_mark {
    tw_mark_kind kind;
    uint32_t subject;
    int64_t amount;
} tw_mark;

typedef struct tw_taped_op {
    uint32_t site;
    tw_text_number failure, warning;
    tw_text_number stands_for;   /* the primitive for whose result a card plan only makes room */
    size_t first_mark, end_mark; /* those between two ops are frees outside any */
    double start, seconds;       /* on the host's clock */
    int64_t dram_peak, l1_peak;  /* in one bank, while it ran */
    int64_t dram_traffic, uploaded, downloaded, received; /* bytes */
    double flops;
    int phases; /* of the matrix unit: 1 for LoFi to 4 for HiFi4, or 0 if the op names none */
} tw_taped_op;

#define TW_GROWING(type, name)                                                                     \
    type *name##s;                                                                                 \
    size_t name##_count, name##_capacity

struct tw_tape {
    atomic_int references;
    tw_device *device; /* NULL once it is detached */
    tw_tape *next;     /* on the same device */
    bool is_broken, is_in_op;

    tw_card card;
    tw_span ranges[TW_BUFFER_TYPE_COUNT];
    int64_t dram_peak, l1_peak; /* in one bank */
    tw_text_number model;       /* the name of a mesh's chip, or of the model whose plan this is */

    TW_GROWING(tw_taped_op, op);
    TW_GROWING(tw_mark, mark);
    TW_GROWING(tw_site, site);
    TW_GROWING(tw_taped_argument, argument);
    TW_GROWING(tw_taped_spec, spec);
    TW_GROWING(tw_taped_program, program);
    TW_GROWING(char, letter);
    tw_table text_numbers, site_numbers, spec_numbers, program_numbers; /* each plus one */
};

/* A new tape that starts with the device's live buffers. NULL if the host is out of memory. Both
 * lock the device. */
tw_tape *tw_tape_attach(tw_device *device);
void tw_tape_detach(tw_tape *tape);

tw_tape *tw_tape_retain(tw_tape *tape);

/* Accepts NULL. The last reference is to a detached tape. */
void tw_tape_release(tw_tape *tape);

tw_text_number tw_tape_text(tw_tape *tape, const char *text);
uint32_t tw_tape_spec(tw_tape *tape, const tw_spec *spec);

void tw_tape_mark(tw_tape *tape, tw_mark_kind kind, uint32_t subject, int64_t amount);
void tw_tape_mark_tensor(tw_tape *tape, tw_mark_kind kind, const tw_tensor *tensor);

/* The marks between these two belong to one op. The second gives NULL if the tape is broken. */
void tw_tape_begin_op(tw_tape *tape);
tw_taped_op *tw_tape_end_op(tw_tape *tape);

/* Gives the op that has begun its site. `op` is static, and `arguments` a digest of those of the
 * call. True if the site is new: add its arguments next. */
bool tw_tape_name_op(tw_tape *tape, const char *op, tw_source source, tw_digest arguments);
void tw_tape_add_argument(tw_tape *tape, const char *name, const char *value);

#endif
