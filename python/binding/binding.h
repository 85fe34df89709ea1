/* Shared by the parts of tilework._C. Functions that return false or NULL have set an exception. */
#ifndef TW_BINDING_H
#define TW_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "tilework/tilework.h"

/* Raises tilework.OutOfMemory, MemoryError or NotImplementedError by status, and `invalid` for
 * TW_ERR_INVALID. Returns NULL. */
PyObject *py_raise(tw_status status, const tw_error *err, PyObject *invalid);

/* None for TW_OK; otherwise as py_raise, with ValueError. */
PyObject *py_none_or_raise(tw_status status, const tw_error *err);

/* Takes over both references, of which `item` may be NULL. Gives the list, or NULL. */
PyObject *py_append(PyObject *list, PyObject *item);

/* Converters for "O&". A dtype is its name, a shape a sequence of ints, a type (dtype, shape), and
 * an array (address, dtype, shape, strides). */
int py_to_dtype(PyObject *object, void *out_dtype);
int py_to_shape(PyObject *object, void *out_shape);
int py_to_type(PyObject *object, void *out_type);
int py_to_array(PyObject *object, void *out_array);
int py_to_graph(PyObject *object, void *out_graph);
int py_to_program(PyObject *object, void *out_program);
int py_to_weights(PyObject *object, void *out_weights);

PyObject *py_from_shape(const tw_shape *shape);
PyObject *py_from_type(const tw_type *type);

/* Converts an object that is not None, a bool, an int, a float, a str, a list or a tuple. */
typedef bool py_arg_converter(PyObject *object, tw_arg *out_arg);

/* The argument borrows from `object`; free its lists with py_arg_free, on failure too. */
bool py_to_arg(PyObject *object, py_arg_converter *other, tw_arg *out_arg);
void py_arg_free(tw_arg *arg);

/* Creates a class and adds it to `module`. Returns a reference that is never released. */
PyTypeObject *py_add_type(PyObject *module, PyType_Spec *spec);

/* The end of every tp_dealloc. */
void py_free_object(PyObject *self);

/* Each part adds its functions and classes to the module. */
bool py_add_card_plan(PyObject *module);
bool py_add_fingerprint(PyObject *module);
bool py_add_fit(PyObject *module);
bool py_add_graph(PyObject *module);
bool py_add_program(PyObject *module);
bool py_add_recorder(PyObject *module);
bool py_add_ttnn(PyObject *module);

#endif
