/* The base class of ttnn.Tensor. */
#include "ttnn.h"

#include <stdlib.h>

#include "device/mesh.h"
#include "device/print.h"
#include "device/recorder.h"
#include "device/tensor.h"
#include "tensor/nd_shards.h"
#include "tensor/spec.h"
#include "ttnn/taping.h"

typedef struct tensor_object {
    PyObject_HEAD
    tw_tensor *tensor;
} tensor_object;

static PyTypeObject *tensor_type;

/* The subclass that ops return. */
static PyTypeObject *result_type;

static tw_tensor *tensor_of(PyObject *self)
{
    return ((tensor_object *)self)->tensor;
}

bool py_handle_to_arg(PyObject *object, tw_arg *out_arg)
{
    if (PyObject_TypeCheck(object, tensor_type))
        *out_arg = TW_TENSOR(tensor_of(object));
    else if (py_device_of(object))
        *out_arg = TW_DEVICE(py_device_of(object));
    else
        return false;
    return true;
}

PyObject *py_from_tensor(tw_tensor *tensor)
{
    PyObject *self = PyType_GenericAlloc(result_type ? result_type : tensor_type, 0);
    if (self)
        ((tensor_object *)self)->tensor = tw_tensor_retain(tensor);
    return self;
}

static PyObject *tensor_new(PyTypeObject *Py_UNUSED(type), PyObject *Py_UNUSED(args),
                            PyObject *Py_UNUSED(keywords))
{
    PyErr_SetString(PyExc_TypeError, "only ops make tensors");
    return NULL;
}

static void tensor_dealloc(PyObject *self)
{
    tw_tensor_release(tensor_of(self));
    py_free_object(self);
}

static PyObject *tensor_dtype(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyUnicode_FromString(tw_dtype_name(tw_tensor_spec(tensor_of(self))->dtype));
}

static PyObject *tensor_shape(PyObject *self, PyObject *Py_UNUSED(args))
{
    return py_from_shape(&tw_tensor_spec(tensor_of(self))->shape);
}

static PyObject *tensor_padded_shape(PyObject *self, PyObject *Py_UNUSED(args))
{
    tw_shape shape = tw_tensor_padded_shape(tensor_of(self));
    /* Upstream shows a row-major scalar as padded to one row. */
    return py_from_shape(shape.rank ? &shape : &TW_SHAPE(1));
}

static PyObject *tensor_layout(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyUnicode_FromString(tw_layout_names[tw_tensor_spec(tensor_of(self))->layout]);
}

PyObject *py_from_cores(tw_core_set cores)
{
    PyObject *ranges = PyList_New(0);
    for (tw_core_range range; ranges && tw_cores_take_range(&cores, &range);)
        ranges = py_append(ranges, Py_BuildValue("(iiii)", (int)range.first.x, (int)range.first.y,
                                                 (int)range.last.x, (int)range.last.y));
    return ranges;
}

static PyObject *tensor_memory(PyObject *self, PyObject *Py_UNUSED(args))
{
    const tw_memory_config *memory = &tw_tensor_spec(tensor_of(self))->memory;
    return Py_BuildValue("(ssN(LL)N)", tw_memory_layout_names[memory->layout],
                         tw_buffer_type_names[memory->buffer], py_from_cores(memory->cores),
                         (long long)memory->shard_height, (long long)memory->shard_width,
                         PyBool_FromLong(memory->column_major));
}

static PyObject *tensor_nd_shard(PyObject *self, PyObject *Py_UNUSED(args))
{
    const tw_memory_config *memory = &tw_tensor_spec(tensor_of(self))->memory;
    if (!tw_memory_has_nd_shard(memory))
        Py_RETURN_NONE;
    return Py_BuildValue("(NNN)", py_from_shape(&memory->nd_shard),
                         PyBool_FromLong(memory->nd_on_grid), PyBool_FromLong(memory->is_nd_only));
}

static PyObject *tensor_tile(PyObject *self, PyObject *Py_UNUSED(args))
{
    tw_spec spec = *tw_tensor_spec(tensor_of(self));
    spec.layout = TW_TILED;
    tw_tile tile = tw_spec_unit(&spec);
    return Py_BuildValue("((ii)N)", tile.height, tile.width, PyBool_FromLong(spec.transposed_tile));
}

static PyObject *tensor_text(PyObject *self, PyObject *args)
{
    tw_print_options options;
    if (!PyArg_ParseTuple(args, "iii", &options.edge_items, &options.precision,
                          &options.scientific))
        return NULL;
    char *text;
    tw_error err;
    PyThreadState *thread = PyEval_SaveThread();
    tw_status status = tw_tensor_print(tensor_of(self), &options, &text, &err);
    PyEval_RestoreThread(thread);
    if (status != TW_OK)
        return py_raise(status, &err, PyExc_RuntimeError);
    PyObject *result = PyUnicode_FromString(text);
    free(text);
    return result;
}

static PyObject *tensor_device_key(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromVoidPtr(tw_tensor_device(tensor_of(self)));
}

static PyObject *tensor_address(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromLongLong(tw_tensor_address(tensor_of(self)));
}

static PyObject *tensor_is_allocated(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyBool_FromLong(tw_tensor_is_allocated(tensor_of(self)));
}

/* Whether this rank holds any of its values. */
static bool is_here(const tw_tensor *tensor)
{
    bool found = !tensor->parts;
    for (int i = 0; !found && i < tensor->parts->count; i++)
        found = tw_part_is_here(&tensor->parts->items[i]);
    return found;
}

static PyObject *tensor_is_dry(PyObject *self, PyObject *Py_UNUSED(args))
{
    const tw_tensor *part = tw_tensor_first_part(tensor_of(self));
    return PyBool_FromLong(is_here(tensor_of(self)) && part->buffer->is_dry);
}

static PyObject *tensor_is_here(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyBool_FromLong(is_here(tensor_of(self)));
}

static PyObject *tensor_is_of_mesh(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyBool_FromLong(tensor_of(self)->parts != NULL);
}

static PyObject *tensor_shard_count(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromLong(tw_tensor_shard_count(tensor_of(self)));
}

/* The end of a read: gives None, or NULL. */
static PyObject *record_read(const tw_tensor *tensor)
{
    if (!tw_recorders_listen())
        Py_RETURN_NONE;
    tw_source source = {0};
    int level;
    PyObject *kept = PyList_New(0);
    bool found = kept && py_find_source(kept, &source, &level);
    if (found)
        tw_taping_read(tensor, source);
    Py_XDECREF(kept);
    return found ? Py_NewRef(Py_None) : NULL;
}

/* Stands for the read of a tensor that has no values. */
static PyObject *tensor_check_readable(PyObject *self, PyObject *Py_UNUSED(args))
{
    tw_tensor *tensor = tensor_of(self);
    tw_error err;
    tw_device_lock(tensor->buffer->device);
    tw_status status = tw_tensor_check_readable(tensor, &err);
    tw_tensor *part;
    if (status == TW_OK && tensor->parts)
        status = tw_tensor_only_part(tensor, &part, &err);
    tw_device_unlock(tensor->buffer->device);
    return status == TW_OK ? record_read(tensor) : py_raise(status, &err, PyExc_RuntimeError);
}

/* A read that no recorder hears. */
static PyObject *tensor_peek(PyObject *self, PyObject *description)
{
    tw_array array;
    if (!py_to_array(description, &array))
        return NULL;
    tw_error err;
    PyThreadState *thread = PyEval_SaveThread();
    tw_status status = tw_tensor_read(tensor_of(self), &array, &err);
    PyEval_RestoreThread(thread);
    if (status != TW_OK)
        return py_raise(status, &err, PyExc_RuntimeError);
    Py_RETURN_NONE;
}

static PyObject *tensor_read(PyObject *self, PyObject *description)
{
    PyObject *none = tensor_peek(self, description);
    if (!none)
        return NULL;
    Py_DECREF(none);
    return record_read(tensor_of(self));
}

static PyObject *set_tensor_class(PyObject *Py_UNUSED(module), PyObject *type)
{
    if (!PyType_Check(type) || !PyType_IsSubtype((PyTypeObject *)type, tensor_type)) {
        PyErr_SetString(PyExc_TypeError, "expected a subclass of TensorHandle");
        return NULL;
    }
    result_type = (PyTypeObject *)Py_NewRef(type);
    Py_RETURN_NONE;
}

static PyMethodDef tensor_methods[] = {
    {"_dtype", tensor_dtype, METH_NOARGS, NULL},
    {"_shape", tensor_shape, METH_NOARGS, NULL},
    {"_padded_shape", tensor_padded_shape, METH_NOARGS, NULL},
    {"_layout", tensor_layout, METH_NOARGS, NULL},
    {"_memory", tensor_memory, METH_NOARGS, NULL},
    {"_nd_shard", tensor_nd_shard, METH_NOARGS, NULL},
    {"_tile", tensor_tile, METH_NOARGS, NULL},
    {"_text", tensor_text, METH_VARARGS, NULL},
    {"_device_key", tensor_device_key, METH_NOARGS, NULL},
    {"_address", tensor_address, METH_NOARGS, NULL},
    {"_is_dry", tensor_is_dry, METH_NOARGS, NULL},
    {"_is_of_mesh", tensor_is_of_mesh, METH_NOARGS, NULL},
    {"_is_here", tensor_is_here, METH_NOARGS, NULL},
    {"_shard_count", tensor_shard_count, METH_NOARGS, NULL},
    {"_check_readable", tensor_check_readable, METH_NOARGS, NULL},
    {"_peek", tensor_peek, METH_O, NULL},
    {"_read", tensor_read, METH_O, NULL},
    {"is_allocated", tensor_is_allocated, METH_NOARGS, NULL},
    {0},
};

static PyMethodDef functions[] = {
    {"ttnn_set_tensor_class", set_tensor_class, METH_O, NULL},
    {0},
};

bool py_add_ttnn_handles(PyObject *module)
{
    static PyType_Slot tensor_slots[] = {{Py_tp_new, (void *)tensor_new},
                                         {Py_tp_dealloc, (void *)tensor_dealloc},
                                         {Py_tp_methods, tensor_methods},
                                         {0}};
    static PyType_Spec tensor_spec = {"tilework._C.TensorHandle", sizeof(tensor_object), 0,
                                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, tensor_slots};
    tensor_type = py_add_ttnn_device(module) ? py_add_type(module, &tensor_spec) : NULL;
    return tensor_type && PyModule_AddFunctions(module, functions) == 0;
}
