#include "kernels/formats.h"

#include "kernels/lanes.h"

#define VECTORS (TW_BLOCK_GROUP / TW_LANES)

TW_INLINE tw_vu select_bits(tw_vi mask, tw_vu yes, tw_vu no)
{
    return (tw_vu)tw_vf_select(mask, (tw_vf)yes, (tw_vf)no);
}

TW_INLINE tw_vu to_bfloat16(tw_vf x)
{
    tw_vu bits = (tw_vu)x;
    return select_bits(tw_vf_is_nan(x), (tw_vu){0} + 0x7FC0,
                       (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

/* The largest exponent of a group, in every lane. */
TW_INLINE tw_vu shared_exponent(const float *values)
{
    tw_vf largest = {0};
    TW_UNROLL
    for (int64_t i = 0; i < VECTORS; i++)
        largest =
            tw_vf_at_least(largest, (tw_vf)((tw_vu)tw_vf_load(values + i * TW_LANES) & 0x7F800000));
    TW_UNROLL
    for (int distance = TW_LANES / 2; distance > 0; distance /= 2)
        largest = tw_vf_at_least(largest, tw_vf_shuffle(largest, lane_numbers() ^ distance));
    return (tw_vu)largest >> 23;
}

TW_INLINE tw_vu encode(int bits, tw_vf x, tw_vu shared)
{
    int magnitude_bits = bits - 1, dropped = 24 - magnitude_bits;
    tw_vu raw = (tw_vu)x, exponent = raw >> 23 & 0xFF, shift = shared - exponent;
    /* Bits that this shift loses take no part in the rounding, as upstream. */
    tw_vu aligned = ((raw & 0x7FFFFF) | 0x800000) >> (shift & 31);
    tw_vu magnitude = (aligned + ((1U << (dropped - 1)) - 1) + (aligned >> dropped & 1)) >> dropped;
    magnitude -= magnitude >> magnitude_bits; /* the exponent never grows */
    tw_vi is_kept = (exponent != 0) & ((tw_vi)shift < 24) & (magnitude != 0);
    return (raw >> 31 << magnitude_bits | magnitude) & (tw_vu)is_kept;
}

/* Works on bits, because the scale of an extreme exponent is not itself a normal float. */
TW_INLINE tw_vf decode(int bits, tw_vu code, int32_t shared)
{
    int magnitude_bits = bits - 1;
    tw_vi magnitude = (tw_vi)code & ((1 << magnitude_bits) - 1);
    tw_vi scaled = (tw_vi)((tw_vu) __builtin_convertvector(magnitude, tw_vf) +
                           ((uint32_t)(shared - 126 - magnitude_bits) << 23));
    tw_vi is_normal = (magnitude != 0) & (scaled >= 1 << 23);
    return (tw_vf)(code >> magnitude_bits << 31 | (tw_vu)(scaled & is_normal));
}

/* Vector number `index` of a group's 4-bit codes. The low half of a byte comes first. */
TW_INLINE tw_vu load_nibbles(const uint8_t *codes, int index)
{
    uint32_t words[2];
    memcpy(words, codes, sizeof words);
    tw_vi lanes = lane_numbers() + index * (int)TW_LANES;
    tw_vu word = select_bits(lanes < 8, (tw_vu){0} + words[0], (tw_vu){0} + words[1]);
    return word >> (tw_vu)(lanes & 7) * 4 & 0xF;
}

TW_INLINE void store_nibbles(const uint8_t *bytes, uint8_t *codes)
{
    TW_UNROLL
    for (int64_t half = 0; half < 2; half++) {
        uint64_t word;
        memcpy(&word, bytes + 8 * half, sizeof word);
        word = (word | word >> 4) & 0x00FF00FF00FF00FF;
        word = (word | word >> 8) & 0x0000FFFF0000FFFF;
        uint32_t packed = (uint32_t)(word | word >> 16);
        memcpy(codes + 4 * half, &packed, sizeof packed);
    }
}

typedef struct group_place {
    uint8_t *codes, *exponent;
} group_place;

/* In all that follows, `bits` is a constant after inlining. */

TW_INLINE group_place find_group(int64_t bits, const tw_groups *groups, int64_t number)
{
    int64_t index = groups->indexes ? groups->indexes[number] : number;
    uint8_t *plain = groups->data + index * 2 * bits;
    if (bits > 8)
        return (group_place){plain, NULL};
    int64_t tile = index >> groups->tile_bits, within = index - (tile << groups->tile_bits);
    uint8_t *before_header = plain + tile * groups->header_bytes;
    return (group_place){before_header + groups->header_bytes,
                         before_header - within * 2 * bits + within};
}

/* Vector number `index` of a group. */
TW_INLINE tw_vf load_values(int bits, group_place place, int index)
{
    const uint8_t *codes = place.codes + index * TW_LANES * bits / 8;
    if (bits == 32) {
        tw_vf values;
        memcpy(&values, codes, sizeof values);
        return values;
    }
    if (bits == 16)
        return (tw_vf)(widen(2, codes) << 16);
    return decode(bits, bits == 8 ? widen(1, codes) : load_nibbles(place.codes, index),
                  *place.exponent);
}

TW_INLINE void unpack(int bits, tw_groups groups, float *values)
{
    for (int64_t number = 0; number < groups.count; number++) {
        group_place place = find_group(bits, &groups, number);
        TW_UNROLL
        for (int i = 0; i < VECTORS; i++, values += TW_LANES)
            tw_vf_store(values, load_values(bits, place, i));
    }
}

TW_INLINE void unpack_face(int bits, tw_face face)
{
    enum {
        LINE_BYTES = 64
    };
    int64_t group_bytes = TW_BLOCK_GROUP * bits / 8;
    for (int64_t at = 0; at < face.rows * group_bytes; at += LINE_BYTES)
        __builtin_prefetch(face.codes + face.ahead + at, 0, 2);
    for (int64_t row = 0; row < face.rows; row++, face.target += face.target_step) {
        group_place place = {face.codes + row * group_bytes, face.exponents + row};
        TW_UNROLL
        for (int i = 0; i < VECTORS; i++)
            tw_vf_store(face.target + i * TW_LANES,
                        (tw_vf)((tw_vu)load_values(bits, place, i) & face.keep));
    }
}

void PER_ISA(tw_unpack_face)(const tw_face *face)
{
    if (face->bits == 16)
        unpack_face(16, *face);
    else if (face->bits == 8)
        unpack_face(8, *face);
    else if (face->bits == 4)
        unpack_face(4, *face);
    else
        unpack_face(32, *face);
}

TW_INLINE void pack(int bits, const float *values, tw_groups groups)
{
    for (int64_t number = 0; number < groups.count; number++) {
        group_place place = find_group(bits, &groups, number);
        tw_vu shared = bits <= 8 ? shared_exponent(values) : (tw_vu){0};
        uint8_t bytes[TW_BLOCK_GROUP] = {0};
        TW_UNROLL
        for (int i = 0; i < VECTORS; i++, values += TW_LANES) {
            uint8_t *codes = place.codes + i * TW_LANES * bits / 8;
            if (bits == 32)
                memcpy(codes, values, sizeof(tw_vf));
            else if (bits == 16)
                narrow(2, to_bfloat16(tw_vf_load(values)), codes);
            else
                narrow(1, encode(bits, tw_vf_load(values), shared),
                       bits == 8 ? codes : bytes + i * TW_LANES);
        }
        if (bits == 4)
            store_nibbles(bytes, place.codes);
        if (bits <= 8)
            *place.exponent = (uint8_t)shared[0];
    }
}

#define DEFINE_FORMAT(bits)                                                                        \
    static void unpack_##bits(const tw_groups *groups, float *values)                              \
    {                                                                                              \
        unpack(bits, *groups, values);                                                             \
    }                                                                                              \
    static void pack_##bits(const float *values, const tw_groups *groups)                          \
    {                                                                                              \
        pack(bits, values, *groups);                                                               \
    }

DEFINE_FORMAT(32)
DEFINE_FORMAT(16)
DEFINE_FORMAT(8)
DEFINE_FORMAT(4)

const tw_format_kernels PER_ISA(tw_formats)[TW_GROUP_FORMAT_COUNT] = {
    [TW_GROUPS_FLOAT32] = {unpack_32, pack_32},
    [TW_GROUPS_BFLOAT16] = {unpack_16, pack_16},
    [TW_GROUPS_BFLOAT8] = {unpack_8, pack_8},
    [TW_GROUPS_BFLOAT4] = {unpack_4, pack_4},
};
