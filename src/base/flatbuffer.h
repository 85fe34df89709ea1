/* As much of the FlatBuffers encoding as upstream's files need: tables, vectors and structs of
 * little-endian numbers. A place is an offset into the buffer, and 0 stands for what is absent. */
#ifndef TW_BASE_FLATBUFFER_H
#define TW_BASE_FLATBUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No access leaves the buffer. One that would sets `is_broken`, and reads as 0. */
typedef struct tw_flat {
    unsigned char *bytes;
    size_t size;     /* a writer's grows up to `capacity` */
    size_t capacity; /* a writer's bytes start as zeros */
    bool is_broken;
} tw_flat;

uint64_t tw_flat_read(tw_flat *flat, size_t place, size_t width);

/* Follows the offset that is stored at a place. That at 0 leads to the root. */
size_t tw_flat_follow(tw_flat *flat, size_t place);

/* The fields of a table, by their number in its schema. An absent table has none. */
uint32_t tw_flat_number(tw_flat *flat, size_t table, int field, size_t width);
size_t tw_flat_child(tw_flat *flat, size_t table, int field);

/* Vectors of four-byte items: numbers to read, or offsets to follow. */
size_t tw_flat_count(tw_flat *flat, size_t vector);
static inline size_t tw_flat_item(size_t vector, size_t index)
{
    return vector + 4 * (index + 1);
}

/* Writing goes from the root down. Each new object is linked from `slot`: 0 for the root, or else
 * a field or an item. */
size_t tw_flat_add_table(tw_flat *flat, size_t slot, int field_count);
size_t tw_flat_add_vector(tw_flat *flat, size_t slot, size_t count);
size_t tw_flat_add_struct(tw_flat *flat, size_t slot, size_t size);

/* Makes a field present, and gives its place of four bytes. */
size_t tw_flat_slot(tw_flat *flat, size_t table, int field);
void tw_flat_write(tw_flat *flat, size_t place, size_t width, uint64_t value);
void tw_flat_set(tw_flat *flat, size_t table, int field, int64_t value);

#endif
