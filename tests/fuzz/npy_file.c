/* Reads a .npy file as each dtype that a program can take, in the shape that the file claims. */
#include "base/numbers.h"
#include "target.h"
#include "tensor/shape.h"
#include "twrun/npy.h"
#include "twrun/npy_header.h"

/* A program's shapes have been checked, so any other is not asked for. */
static tw_shape claimed_shape(const char *path)
{
    npy_header header;
    FILE *file = fopen(path, "rb");
    CHECK(file);
    bool is_valid = npy_header_read(file, &header, NULL) == TW_OK &&
                    tw_shape_check(&header.shape, NULL) == TW_OK;
    CHECK(fclose(file) == 0);
    return is_valid ? header.shape : TW_SHAPE(2, 3);
}

bool try_input(const uint8_t *data, size_t size)
{
    static const tw_dtype dtypes[] = {TW_FLOAT32, TW_BFLOAT16, TW_FLOAT16, TW_INT64,
                                      TW_INT32,   TW_UINT8,    TW_BOOL};
    const char *path = input_file(data, size);
    tw_type type = {.shape = claimed_shape(path)};
    bool is_accepted = false;
    for (size_t i = 0; i < 2 * TW_COUNT_OF(dtypes); i++) {
        void *values;
        type.dtype = dtypes[i / 2];
        tw_status status = tw_npy_read(path, &type, i % 2, &values, &err);
        CHECK(status == TW_OK ? values != NULL : !values && strstr(err.message, path));
        is_accepted |= status == TW_OK;
        free(values);
    }
    return is_accepted;
}
