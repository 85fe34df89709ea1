/* Shared by the ttnn_*.c parts of tilework._C. */
#ifndef TW_BINDING_TTNN_H
#define TW_BINDING_TTNN_H

#include "binding.h"

/* Sets *out_arg, which borrows from `object`, if that is a tensor or a device. */
bool py_handle_to_arg(PyObject *object, tw_arg *out_arg);

/* A ttnn.Tensor with a reference of its own. */
PyObject *py_from_tensor(tw_tensor *tensor);

/* A list of rectangles: (first x, first y, last x, last y). */
PyObject *py_from_cores(tw_core_set cores);

/* The innermost line outside the ttnn package, and its stack level for a warning. The list `kept`
 * keeps the file's name alive. */
bool py_find_source(PyObject *kept, tw_source *out_source, int *out_level);

/* NULL if `object` is no device. Sets no exception. */
tw_device *py_device_of(PyObject *object);

bool py_add_ttnn_device(PyObject *module);
bool py_add_ttnn_handles(PyObject *module);
bool py_add_ttnn_memory(PyObject *module);
bool py_add_ttnn_schemas(PyObject *module);

#endif
