/* A program while it runs.
 *
 * Time goes in rounds. Within one, each core runs its kernels until all wait or have used their
 * slice, and changes nothing but itself. What it sends to other cores and to DRAM is delivered
 * between rounds, in a fixed order. So cores run on any number of threads without locks, and give
 * the same result on each. */
#ifndef TW_METAL_MACHINE_H
#define TW_METAL_MACHINE_H

#include <stdio.h>

#include "kernels/kernels.h"
#include "metal/cache.h"
#include "metal/coroutine.h"
#include "metal/layout.h"
#include "metal/tensors.h"

#define TW_TILE_VALUES 1024

typedef struct tw_machine tw_machine;
typedef struct tw_core tw_core;
typedef struct tw_instance tw_instance;

/* One index of a circular buffer. */
typedef struct tw_cb {
    uint32_t address, page_size, pages; /* no pages if the core lacks it */
    tw_dtype dtype;
    bool lies_on_tensor; /* which holds data without any push */
    int64_t pushed, popped;
    int64_t awaited; /* `popped` plus the pages that a wait has made sure of */
    uint32_t packed; /* tiles, since the last push */
    const tw_instance *producer, *consumer; /* the last to use each end */
} tw_cb;

typedef enum tw_state {
    TW_ABSENT,
    TW_READY,
    TW_RESTING, /* until a later round */
    TW_NEEDS_ROOM,
    TW_NEEDS_PAGES,
    TW_NEEDS_SEMAPHORE,
    TW_FINISHED,
} tw_state;

/* A read lands at its barrier, the latest that a card allows. */
typedef struct tw_read {
    const tw_banked *tensor; /* in DRAM; else the bank is a core */
    uint32_t bank, source, target, size, noc;
    tw_kernel_site site;
    bool is_due;   /* from another core, between this round and the next */
    size_t staged; /* where it then waits */
} tw_read;

typedef struct tw_write {
    const tw_banked *tensor; /* in DRAM; else it goes to a rectangle of cores */
    tw_core_range cores;
    uint32_t bank, source, target, size;
    size_t payload; /* in the core's */
    bool adds, skips_sender, has_source;
    const tw_instance *sender;
    tw_kernel_site site;
    const char *call;
} tw_write;

typedef struct tw_registers tw_registers;

/* One kernel on one core. */
struct tw_instance {
    tw_kernel_context context;
    tw_coroutine coroutine;
    tw_core *core;
    const tw_metal_kernel *kernel;
    tw_image *image;
    void *globals;
    tw_metal_words args;

    tw_state state;
    int64_t wakes_in_round;
    uint32_t subject, wanted; /* of a wait: a circular buffer or an address, and a count */
    bool takes_more;

    uint32_t known_cbs; /* a bit for each whose address it has asked for */
    uint32_t known_semaphores;
    bool has_unflushed_writes;
    tw_read *reads;
    size_t read_count, read_capacity;
    uint32_t reads_start, reads_end; /* around all their targets */

    uint32_t last_read;       /* a hash of its two ends */
    uint32_t polled, repeats; /* the address that it last loaded, and how often since */

    tw_registers *registers; /* of a compute kernel */
    tw_bytes line;           /* of DPRINT, until it ends */
};

struct tw_core {
    tw_machine *machine;
    int x, y;
    tw_grid on_noc;
    int lane; /* whose thread runs it; -1 if it has no kernel */
    uint8_t *l1;
    tw_instance instances[TW_METAL_ROLE_COUNT];
    tw_cb cbs[TW_METAL_CB_INDEXES];
    uint32_t static_cbs, semaphores; /* a bit for each that it has */
    const tw_instance *signallers[TW_METAL_SEMAPHORES];
    uint64_t random;
    uint32_t bottom; /* while it has the host's lowest addresses, the first that works; else 0 */
    bool prints;

    /* Of this round. */
    tw_write *writes;
    size_t write_count, write_capacity;
    tw_bytes payloads, printed;
    bool has_progressed, has_due_reads;
    bool has_stirred; /* changed only its own L1, as a loop that polls may do too */
    tw_bytes staged;

    bool has_failed, is_out_of_memory;
    tw_error failure, warning;
};

struct tw_machine {
    const tw_card *card;
    const tw_metal_program *program;
    const tw_kernels *kernels;
    tw_banked_list tensors;
    tw_core *cores;
    int core_count, lane_count;
    int8_t logical_x[64], logical_y[64]; /* by NoC coordinate; -1 if no compute core has it */
    uint64_t seed;
    FILE *print_file;
    bool is_deadlocked;
};

/* schedule.c */

/* The kernel that called. */
extern _Thread_local tw_instance *tw_running;

/* Runs until all kernels have finished, one has failed, or none can go on. */
void tw_machine_run(tw_machine *machine);

/* Gives up the thread until the state's condition holds. */
void tw_suspend(tw_instance *self, tw_state state);
void tw_rest(tw_instance *self);

/* Before a step that others can see: under a seed, the kernel may be late. */
void tw_dawdle(tw_instance *self);

/* report.c */

/* Fails the program, blaming the kernel's last call. */
_Noreturn void tw_fault(tw_instance *self, const char *format, ...) TW_PRINTF(2);
_Noreturn void tw_fault_no_memory(tw_instance *self);
void tw_warn(tw_instance *self, const char *format, ...) TW_PRINTF(2);

/* "core (0, 0), reader kernel, reader.cpp:12". Without a site, the file has no line. */
tw_text tw_instance_text(const tw_instance *instance, const tw_kernel_site *site);
tw_text tw_site_text(tw_kernel_site site);
void tw_explain_deadlock(const tw_machine *machine, tw_error *err);

/* memory.c. Addresses are offsets into L1. */

/* Takes a kernel's address in any of its forms. */
uint32_t tw_l1_offset(tw_instance *self, uintptr_t address);

/* Faults unless one buffer of `core` holds all the bytes. */
void tw_check_bounds(tw_instance *self, const tw_core *core, uint32_t address, uint64_t size,
                     const char *verb);

/* Faults if a read of the kernel's core has yet to land on the bytes. */
void tw_check_landed(tw_instance *self, uint32_t address, uint64_t size, const char *verb);

void tw_touch(uintptr_t address, size_t size, bool writes);
uint32_t tw_get_argument(uint32_t index, bool is_common, bool wants_address);
uint32_t tw_get_semaphore(uint32_t id);
void tw_set_semaphore(uintptr_t address, uint32_t value);
void tw_await_semaphore(uintptr_t address, uint32_t value, bool or_more);
bool tw_semaphore_is_reached(const tw_instance *instance);

/* The id of the program's semaphore at an address, or -1. */
int tw_semaphore_at(uint32_t address);
uint32_t tw_l1_word(const tw_core *core, uint32_t address);

/* circular.c */

tw_cb *tw_cb_of(tw_instance *self, uint32_t index);

static inline int64_t tw_cb_filled(const tw_cb *cb)
{
    return cb->pushed - cb->popped;
}

static inline uint32_t tw_cb_end(const tw_cb *cb)
{
    return cb->address + cb->pages * cb->page_size;
}

/* The address of bytes that the unpacker or the packer may use, counted from that end. */
uint32_t tw_cb_front_bytes(tw_instance *self, uint32_t index, uint64_t offset, uint64_t size);
uint32_t tw_cb_back_bytes(tw_instance *self, uint32_t index, uint64_t offset, uint64_t size);

void tw_cb_reserve(uint32_t index, uint32_t pages);
void tw_cb_push(uint32_t index, uint32_t pages);
void tw_cb_wait(uint32_t index, uint32_t pages);
void tw_cb_pop(uint32_t index, uint32_t pages);
bool tw_cb_has_pages(uint32_t index, uint32_t pages, bool at_back);
uint32_t tw_cb_address(uint32_t index, bool at_back);

/* Faults if the bytes are in pages that were pushed for another kernel and not yet popped. */
void tw_check_unpublished(tw_instance *self, uint32_t address, uint32_t size);

/* noc.c */

uint64_t tw_noc_page_address(bool in_dram, bool is_coordinates, uint32_t bank, uint32_t base,
                             uint64_t offset);
void tw_noc_read(uint64_t source, uint32_t target, uint32_t size, uint32_t noc);
void tw_noc_read_barrier(uint32_t noc);
void tw_noc_write(uint32_t source, uint64_t target, uint32_t size, bool is_semaphore);
void tw_noc_multicast(uint32_t source, uint64_t targets, uint32_t size, bool is_semaphore,
                      uint32_t count, bool loops_back, uint32_t noc);
void tw_noc_write_word(uint64_t target, uint32_t value, bool adds);
void tw_noc_write_barrier(void);

/* Lands every read of a kernel that has ended. */
void tw_noc_drain(tw_instance *self);

/* The three steps between rounds, each of which all cores finish before the next. The last makes
 * a sender's writes to the cores and banks of the lanes that `member` of a team runs. */
void tw_noc_check_sources(tw_core *core);
void tw_noc_stage_reads(tw_core *core);
void tw_noc_deliver(const tw_core *sender, int member, int team_size);

/* tiles.c */

/* Free it with free(). NULL if the host is out of memory. */
tw_registers *tw_registers_create(const tw_metal_kernel *kernel);
void tw_registers_check_released(tw_instance *self);

void tw_tile_dest(uint32_t steps);
void tw_tile_unpack(tw_tile_place source, int32_t tile, uint32_t flags);
void tw_tile_pack(int32_t tile, tw_tile_place target, uint32_t flags);
void tw_tile_map(uint32_t function, int32_t tile, tw_tile_operand a, tw_tile_operand b,
                 tw_tile_operand c, uint32_t flags);
void tw_tile_convert(int32_t tile, bool to_ints, bool is_unsigned);
void tw_tile_multiply(int32_t tile);
void tw_tile_reduce(int32_t tile, uint32_t flags);
double tw_tile_peek(uint32_t index, uint32_t tile, bool at_back, uint32_t row, uint32_t column);

/* print.c */

/* Reads TT_METAL_DPRINT_CORES and opens TT_METAL_DPRINT_FILE. */
TW_MUST_USE tw_status tw_print_open(tw_machine *machine, tw_error *err);
void tw_print(const char *text, size_t size);

/* Writes the round's whole lines, or at the end all that is left. */
void tw_print_flush(tw_machine *machine);
void tw_print_close(tw_machine *machine);

#endif
