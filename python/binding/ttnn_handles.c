/* The base classes of ttnn.Device and ttnn.Tensor. */
#include "ttnn.h"

#include "card/card.h"

typedef struct device_object {
    PyObject_HEAD
    tw_device *device;
} device_object;

typedef struct tensor_object {
    PyObject_HEAD
    tw_tensor *tensor;
} tensor_object;

static PyTypeObject *device_type, *tensor_type;

/* The subclass that ops return. */
static PyTypeObject *result_type;

static tw_device *device_of(PyObject *self)
{
    return ((device_object *)self)->device;
}

static tw_tensor *tensor_of(PyObject *self)
{
    return ((tensor_object *)self)->tensor;
}

bool py_handle_to_arg(PyObject *object, tw_arg *out_arg)
{
    if (PyObject_TypeCheck(object, tensor_type))
        *out_arg = TW_TENSOR(tensor_of(object));
    else if (PyObject_TypeCheck(object, device_type))
        *out_arg = TW_DEVICE(device_of(object));
    else
        return false;
    return true;
}

static PyObject *device_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"l1_small_size", "trace_region_size", NULL};
    long long l1_small_size, trace_region_size;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "LL", names, &l1_small_size,
                                     &trace_region_size))
        return NULL;
    tw_device_options options = {NULL, l1_small_size, trace_region_size};
    tw_device *device;
    tw_error err;
    tw_status status = tw_device_open(&options, &device, &err);
    if (status != TW_OK)
        return py_raise(status, &err, PyExc_ValueError);
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self)
        ((device_object *)self)->device = device;
    else
        tw_device_release(device);
    return self;
}

static void device_dealloc(PyObject *self)
{
    tw_device_release(device_of(self));
    py_free_object(self);
}

static PyObject *device_close(PyObject *self, PyObject *Py_UNUSED(args))
{
    tw_device_close(device_of(self));
    Py_RETURN_NONE;
}

static PyObject *device_key(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromVoidPtr(device_of(self));
}

static PyObject *device_info(PyObject *self, PyObject *Py_UNUSED(args))
{
    typedef unsigned long long bytes;
    tw_device_info info = tw_device_get_info(device_of(self));
    return Py_BuildValue("{sssss(ii)sisKsKsKsKsKsK}", "card", info.card, "arch", info.arch, "grid",
                         info.grid_x, info.grid_y, "dram_banks", info.dram_banks, "dram_used",
                         (bytes)info.dram_used, "dram_peak", (bytes)info.dram_peak, "dram_size",
                         (bytes)info.dram_size, "l1_used", (bytes)info.l1_used, "l1_peak",
                         (bytes)info.l1_peak, "l1_size", (bytes)info.l1_size);
}

static PyObject *device_set_dry_run(PyObject *self, PyObject *flag)
{
    int is_true = PyObject_IsTrue(flag);
    return is_true < 0 ? NULL : PyBool_FromLong(tw_device_set_dry_run(device_of(self), is_true));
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
    PyErr_SetString(PyExc_NotImplementedError,
                    "calling ttnn.Tensor is not implemented in Tilework; use ttnn.from_torch");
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
    tw_shape shape = tw_spec_padded_shape(tw_tensor_spec(tensor_of(self)));
    return py_from_shape(&shape);
}

static PyObject *tensor_layout(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyUnicode_FromString(tw_layout_names[tw_tensor_spec(tensor_of(self))->layout]);
}

static PyObject *from_cores(tw_core_set cores)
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
                         tw_buffer_type_names[memory->buffer], from_cores(memory->cores),
                         (long long)memory->shard_height, (long long)memory->shard_width,
                         PyBool_FromLong(memory->column_major));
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

static PyObject *tensor_read(PyObject *self, PyObject *description)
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

static PyObject *set_tensor_class(PyObject *Py_UNUSED(module), PyObject *type)
{
    if (!PyType_Check(type) || !PyType_IsSubtype((PyTypeObject *)type, tensor_type)) {
        PyErr_SetString(PyExc_TypeError, "expected a subclass of TensorHandle");
        return NULL;
    }
    result_type = (PyTypeObject *)Py_NewRef(type);
    Py_RETURN_NONE;
}

static PyObject *default_arch(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    const tw_card *card;
    tw_error err;
    tw_status status = tw_card_find(NULL, &card, &err);
    return status == TW_OK ? PyUnicode_FromString(card->arch)
                           : py_raise(status, &err, PyExc_ValueError);
}

static PyMethodDef device_methods[] = {
    {"_close", device_close, METH_NOARGS, NULL},
    {"_key", device_key, METH_NOARGS, NULL},
    {"_info", device_info, METH_NOARGS, NULL},
    {"_set_dry_run", device_set_dry_run, METH_O, NULL},
    {0},
};

static PyMethodDef tensor_methods[] = {
    {"_dtype", tensor_dtype, METH_NOARGS, NULL},
    {"_shape", tensor_shape, METH_NOARGS, NULL},
    {"_padded_shape", tensor_padded_shape, METH_NOARGS, NULL},
    {"_layout", tensor_layout, METH_NOARGS, NULL},
    {"_memory", tensor_memory, METH_NOARGS, NULL},
    {"_device_key", tensor_device_key, METH_NOARGS, NULL},
    {"_address", tensor_address, METH_NOARGS, NULL},
    {"_read", tensor_read, METH_O, NULL},
    {"is_allocated", tensor_is_allocated, METH_NOARGS, NULL},
    {0},
};

static PyMethodDef functions[] = {
    {"ttnn_set_tensor_class", set_tensor_class, METH_O, NULL},
    {"ttnn_default_arch", default_arch, METH_NOARGS, NULL},
    {0},
};

bool py_add_ttnn_handles(PyObject *module)
{
    static PyType_Slot device_slots[] = {{Py_tp_new, (void *)device_new},
                                         {Py_tp_dealloc, (void *)device_dealloc},
                                         {Py_tp_methods, device_methods},
                                         {0}};
    static PyType_Slot tensor_slots[] = {{Py_tp_new, (void *)tensor_new},
                                         {Py_tp_dealloc, (void *)tensor_dealloc},
                                         {Py_tp_methods, tensor_methods},
                                         {0}};
    static PyType_Spec device_spec = {"tilework._C.DeviceHandle", sizeof(device_object), 0,
                                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, device_slots};
    static PyType_Spec tensor_spec = {"tilework._C.TensorHandle", sizeof(tensor_object), 0,
                                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, tensor_slots};
    device_type = py_add_type(module, &device_spec);
    tensor_type = device_type ? py_add_type(module, &tensor_spec) : NULL;
    return tensor_type && PyModule_AddFunctions(module, functions) == 0;
}
