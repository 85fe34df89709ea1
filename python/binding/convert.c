/* Between Python objects and the types of the C API. */
#include "binding.h"

int py_to_dtype(PyObject *object, void *out_dtype)
{
    const char *name = PyUnicode_AsUTF8AndSize(object, NULL);
    if (!name)
        return false;
    *(tw_dtype *)out_dtype = tw_dtype_from_name(name);
    if (*(tw_dtype *)out_dtype == TW_DTYPE_NONE)
        PyErr_Format(PyExc_NotImplementedError, "the dtype %s is not supported", name);
    return *(tw_dtype *)out_dtype != TW_DTYPE_NONE;
}

int py_to_shape(PyObject *object, void *out_shape)
{
    PyObject *items = PySequence_Tuple(object);
    if (!items)
        return false;
    tw_shape shape = {.rank = PyTuple_Size(items)};
    if (shape.rank > TW_MAX_RANK)
        PyErr_Format(PyExc_NotImplementedError, "rank %d is past the limit of %d", (int)shape.rank,
                     TW_MAX_RANK);
    for (int64_t i = 0; i < shape.rank && !PyErr_Occurred(); i++)
        shape.dims[i] = PyLong_AsLongLong(PyTuple_GetItem(items, i));
    Py_DECREF(items);
    *(tw_shape *)out_shape = shape;
    return !PyErr_Occurred();
}

int py_to_type(PyObject *object, void *out_type)
{
    tw_type *type = out_type;
    return PyArg_Parse(object, "(O&O&)", py_to_dtype, &type->dtype, py_to_shape, &type->shape);
}

int py_to_array(PyObject *object, void *out_array)
{
    tw_array *array = out_array;
    PyObject *address;
    tw_shape strides;
    if (!PyArg_ParseTuple(object, "OO&O&O&", &address, py_to_dtype, &array->type.dtype, py_to_shape,
                          &array->type.shape, py_to_shape, &strides))
        return false;
    for (int i = 0; i < TW_MAX_RANK; i++)
        array->strides[i] = strides.dims[i];
    array->data = PyLong_AsVoidPtr(address);
    return !PyErr_Occurred();
}

PyObject *py_from_shape(const tw_shape *shape)
{
    PyObject *dims = PyTuple_New(shape->rank);
    for (int64_t i = 0; dims && i < shape->rank; i++) {
        PyObject *size = PyLong_FromLongLong(shape->dims[i]);
        if (!size || PyTuple_SetItem(dims, i, size) != 0)
            Py_CLEAR(dims);
    }
    return dims;
}

PyObject *py_from_type(const tw_type *type)
{
    return Py_BuildValue("(sN)", tw_dtype_name(type->dtype), py_from_shape(&type->shape));
}

/* NOLINTBEGIN(misc-no-recursion): lists nest, and Py_EnterRecursiveCall bounds the depth. */
static bool to_list(PyObject *object, py_arg_converter *other, tw_arg *out_arg)
{
    bool is_list = PyList_Check(object);
    Py_ssize_t count = is_list ? PyList_Size(object) : PyTuple_Size(object);
    tw_arg *items = PyMem_Calloc((size_t)count, sizeof *items);
    if (!items) {
        PyErr_NoMemory();
        return false;
    }
    out_arg->kind = TW_ARG_LIST;
    out_arg->list.items = items;
    out_arg->list.count = (size_t)count;
    if (Py_EnterRecursiveCall(" in an argument"))
        return false;
    bool converted = true;
    for (Py_ssize_t i = 0; i < count && converted; i++) {
        PyObject *item = is_list ? PyList_GetItem(object, i) : PyTuple_GetItem(object, i);
        converted = item && py_to_arg(item, other, &items[i]);
    }
    Py_LeaveRecursiveCall();
    return converted;
}

bool py_to_arg(PyObject *object, py_arg_converter *other, tw_arg *out_arg)
{
    *out_arg = TW_NONE;
    if (PyBool_Check(object))
        *out_arg = TW_FLAG(object == Py_True);
    else if (PyLong_Check(object))
        *out_arg = TW_INT(PyLong_AsLongLong(object));
    else if (PyFloat_Check(object))
        *out_arg = TW_FLOAT(PyFloat_AsDouble(object));
    else if (PyUnicode_Check(object))
        *out_arg = TW_STRING(PyUnicode_AsUTF8AndSize(object, NULL));
    else if (PyList_Check(object) || PyTuple_Check(object))
        return to_list(object, other, out_arg);
    else if (object != Py_None)
        return other(object, out_arg);
    return !PyErr_Occurred();
}

void py_arg_free(tw_arg *arg)
{
    if (arg->kind != TW_ARG_LIST)
        return;
    tw_arg *items = (tw_arg *)arg->list.items;
    for (size_t i = 0; i < arg->list.count; i++)
        py_arg_free(&items[i]);
    PyMem_Free(items);
    *arg = TW_NONE;
}
/* NOLINTEND(misc-no-recursion) */
