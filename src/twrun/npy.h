/* NumPy's .npy files. */
#ifndef TW_TWRUN_NPY_H
#define TW_TWRUN_NPY_H

#include "tilework/types.h"

/* Room for dense values, to be freed with free(). NULL if the host refuses. */
void *tw_values_alloc(const tw_type *type);

/* Gives the file's values as a dense array of `type`, from tw_values_alloc.
 *
 * The file must have that shape and dtype. NumPy has no bfloat16, so float32 stands for it. With
 * `cast`, floats are rounded to any float dtype, and integers and bools become any dtype that holds
 * their values. */
TW_MUST_USE tw_status tw_npy_read(const char *path, const tw_type *type, bool cast, void **out_data,
                                  tw_error *err);

/* Writes dense values, whole or not at all. bfloat16 becomes float32, which holds it exactly. */
TW_MUST_USE tw_status tw_npy_write(const char *path, const tw_type *type, const void *data,
                                   tw_error *err);

#endif
