#include "tensor/dtype.h"

#include "tensor/float_bits.h"

/* The loop for adjacent values is kept apart so that the compiler vectorises it. */
#define DEFINE_READ(name, stored, wide, convert)                                                   \
    static void name(const void *source, int64_t step, int64_t count, wide values[])               \
    {                                                                                              \
        if (step == 1)                                                                             \
            for (int64_t i = 0; i < count; i++)                                                    \
                values[i] = convert(((const stored *)source)[i]);                                  \
        else                                                                                       \
            for (int64_t i = 0; i < count; i++)                                                    \
                values[i] = convert(((const stored *)source)[i * step]);                           \
    }

#define DEFINE_WRITE(name, stored, wide, convert)                                                  \
    static void name(const wide values[], int64_t count, void *target, int64_t step)               \
    {                                                                                              \
        if (step == 1)                                                                             \
            for (int64_t i = 0; i < count; i++)                                                    \
                ((stored *)target)[i] = convert(values[i]);                                        \
        else                                                                                       \
            for (int64_t i = 0; i < count; i++)                                                    \
                ((stored *)target)[i * step] = convert(values[i]);                                 \
    }

DEFINE_READ(read_float32, float, float, (float))
DEFINE_READ(read_bfloat16, uint16_t, float, tw_bfloat16_to_float)
DEFINE_READ(read_float16, uint16_t, float, tw_float16_to_float)
DEFINE_READ(read_int64, int64_t, int64_t, (int64_t))
DEFINE_READ(read_int32, int32_t, int64_t, (int64_t))
DEFINE_READ(read_int16, int16_t, int64_t, (int64_t))
DEFINE_READ(read_int8, int8_t, int64_t, (int64_t))
DEFINE_READ(read_uint32, uint32_t, int64_t, (int64_t))
DEFINE_READ(read_uint16, uint16_t, int64_t, (int64_t))
DEFINE_READ(read_uint8, uint8_t, int64_t, (int64_t))

DEFINE_WRITE(write_float32, float, float, (float))
DEFINE_WRITE(write_bfloat16, uint16_t, float, tw_bfloat16_from_float)
DEFINE_WRITE(write_float16, uint16_t, float, tw_float16_from_float)
DEFINE_WRITE(write_64_bits, int64_t, int64_t, (int64_t))
DEFINE_WRITE(write_32_bits, uint32_t, int64_t, (uint32_t))
DEFINE_WRITE(write_16_bits, uint16_t, int64_t, (uint16_t))
DEFINE_WRITE(write_8_bits, uint8_t, int64_t, (uint8_t))
DEFINE_WRITE(write_bool, uint8_t, int64_t, (bool))

#define FLOATS(read, write) .is_float = true, .to_floats = (read), .from_floats = (write)
#define INTS(low, high, read, write)                                                               \
    .min = (low), .max = (high), .to_ints = (read), .from_ints = (write)

const tw_dtype_traits tw_dtypes[TW_DTYPE_COUNT] = {
    [TW_DTYPE_NONE] = {"none", 0},
    [TW_FLOAT32] = {"float32", 32, FLOATS(read_float32, write_float32)},
    [TW_BFLOAT16] = {"bfloat16", 16, FLOATS(read_bfloat16, write_bfloat16)},
    [TW_FLOAT16] = {"float16", 16, FLOATS(read_float16, write_float16)},
    [TW_BFLOAT8_B] = {"bfloat8_b", 8, .is_float = true, .is_block = true},
    [TW_BFLOAT4_B] = {"bfloat4_b", 4, .is_float = true, .is_block = true},
    [TW_INT64] = {"int64", 64, INTS(INT64_MIN, INT64_MAX, read_int64, write_64_bits)},
    [TW_INT32] = {"int32", 32, INTS(INT32_MIN, INT32_MAX, read_int32, write_32_bits)},
    [TW_INT16] = {"int16", 16, INTS(INT16_MIN, INT16_MAX, read_int16, write_16_bits)},
    [TW_INT8] = {"int8", 8, INTS(INT8_MIN, INT8_MAX, read_int8, write_8_bits)},
    [TW_UINT32] = {"uint32", 32, INTS(0, UINT32_MAX, read_uint32, write_32_bits)},
    [TW_UINT16] = {"uint16", 16, INTS(0, UINT16_MAX, read_uint16, write_16_bits)},
    [TW_UINT8] = {"uint8", 8, INTS(0, UINT8_MAX, read_uint8, write_8_bits)},
    [TW_BOOL] = {"bool", 8, INTS(INT64_MIN, INT64_MAX, read_uint8, write_bool)},
};

const char *tw_dtype_name(tw_dtype dtype)
{
    return tw_dtypes[tw_dtype_is_valid(dtype) ? dtype : TW_DTYPE_NONE].name;
}

tw_dtype tw_dtype_from_name(const char *name)
{
    for (tw_dtype dtype = TW_FLOAT32; dtype < TW_DTYPE_COUNT; dtype++)
        if (strcmp(name, tw_dtypes[dtype].name) == 0)
            return dtype;
    return TW_DTYPE_NONE;
}
