#include "base/flatbuffer.h"

static bool holds(tw_flat *flat, size_t place, size_t width)
{
    flat->is_broken |= place > flat->size || width > flat->size - place;
    return !flat->is_broken;
}

uint64_t tw_flat_read(tw_flat *flat, size_t place, size_t width)
{
    uint64_t value = 0;
    for (size_t i = holds(flat, place, width) ? width : 0; i > 0; i--)
        value = value << 8 | flat->bytes[place + i - 1];
    return value;
}

size_t tw_flat_follow(tw_flat *flat, size_t place)
{
    size_t target = place + tw_flat_read(flat, place, 4);
    return holds(flat, target, 4) ? target : 0;
}

/* A table starts with the distance back to its index, which has two sizes and then the offsets of
 * the fields. */
static size_t index_of(tw_flat *flat, size_t table)
{
    return table - (size_t)(int64_t)(int32_t)tw_flat_read(flat, table, 4);
}

static size_t entry_of(int field)
{
    return 4 + 2 * (size_t)field;
}

static size_t find_field(tw_flat *flat, size_t table, int field)
{
    if (!table)
        return 0;
    size_t index = index_of(flat, table);
    if (entry_of(field) >= tw_flat_read(flat, index, 2))
        return 0;
    size_t offset = tw_flat_read(flat, index + entry_of(field), 2);
    return offset ? table + offset : 0;
}

uint32_t tw_flat_number(tw_flat *flat, size_t table, int field, size_t width)
{
    size_t place = find_field(flat, table, field);
    return place ? (uint32_t)tw_flat_read(flat, place, width) : 0;
}

size_t tw_flat_child(tw_flat *flat, size_t table, int field)
{
    size_t place = find_field(flat, table, field);
    return place ? tw_flat_follow(flat, place) : 0;
}

size_t tw_flat_count(tw_flat *flat, size_t vector)
{
    size_t count = vector ? tw_flat_read(flat, vector, 4) : 0;
    return holds(flat, vector, 4 * (count + 1)) ? count : 0;
}

void tw_flat_write(tw_flat *flat, size_t place, size_t width, uint64_t value)
{
    for (size_t i = 0; i < width && holds(flat, place, width); i++)
        flat->bytes[place + i] = (unsigned char)(value >> (8 * i));
}

/* Everything starts at a multiple of 8, which suits every number. */
static size_t append(tw_flat *flat, size_t size)
{
    size_t place = flat->size ? flat->size : 8, end = place + (size + 7) / 8 * 8;
    flat->is_broken |= end > flat->capacity;
    if (!flat->is_broken)
        flat->size = end;
    return place;
}

size_t tw_flat_add_struct(tw_flat *flat, size_t slot, size_t size)
{
    size_t place = append(flat, size);
    tw_flat_write(flat, slot, 4, place - slot);
    return place;
}

size_t tw_flat_add_vector(tw_flat *flat, size_t slot, size_t count)
{
    size_t vector = tw_flat_add_struct(flat, slot, tw_flat_item(0, count));
    tw_flat_write(flat, vector, 4, count);
    return vector;
}

size_t tw_flat_add_table(tw_flat *flat, size_t slot, int field_count)
{
    size_t index = append(flat, entry_of(field_count)), size = tw_flat_item(0, (size_t)field_count);
    size_t table = tw_flat_add_struct(flat, slot, size);
    tw_flat_write(flat, index, 2, entry_of(field_count));
    tw_flat_write(flat, index + 2, 2, size);
    tw_flat_write(flat, table, 4, table - index);
    return table;
}

size_t tw_flat_slot(tw_flat *flat, size_t table, int field)
{
    size_t offset = tw_flat_item(0, (size_t)field);
    tw_flat_write(flat, index_of(flat, table) + entry_of(field), 2, offset);
    return table + offset;
}

void tw_flat_set(tw_flat *flat, size_t table, int field, int64_t value)
{
    tw_flat_write(flat, tw_flat_slot(flat, table, field), 4, (uint64_t)value);
}
