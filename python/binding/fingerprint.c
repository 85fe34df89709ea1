/* A number that changes when a module's containers or tensors do. It is taken before every call
 * of a compiled model; in Python the same look costs a third of a small model's run. */
#include "binding.h"

#include "base/numbers.h"

/* As much of DLPack 1's stable ABI as is needed to read a tensor's fields without calling Python.
 */
typedef struct dlpack_tensor {
    void *data;
    int32_t device[2], rank;
    uint32_t dtype;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} dlpack_tensor;

typedef struct dlpack_exchange {
    uint32_t major, minor;
    void *previous, *others[3];
    int (*describe)(void *object, dlpack_tensor *out_tensor);
} dlpack_exchange;

/* These objects have left the cache since the last call. */
#define FETCH_AHEAD 8

static PyObject *item_of(PyObject *tuple, Py_ssize_t index, Py_ssize_t count)
{
    if (index + FETCH_AHEAD < count)
        __builtin_prefetch(PyTuple_GetItem(tuple, index + FETCH_AHEAD));
    return PyTuple_GetItem(tuple, index);
}

/* Each container is a dict or a list. Their items count by address, and are not read. */
static bool mix_containers(uint64_t *sum, PyObject *containers)
{
    for (Py_ssize_t i = 0, count = PyTuple_Size(containers); i < count; i++) {
        PyObject *container = item_of(containers, i, count), *key, *value;
        bool is_dict = PyDict_CheckExact(container) || PyDict_Check(container);
        Py_ssize_t size = is_dict ? PyDict_Size(container) : PyList_Size(container);
        if (size < 0)
            return false;
        *sum = tw_mix(*sum, (uint64_t)size);
        for (Py_ssize_t k = 0, position = 0; k < size; k++) {
            if (!is_dict)
                *sum = tw_mix(*sum, (uintptr_t)PyList_GetItem(container, k));
            else if (PyDict_Next(container, &position, &key, &value))
                *sum = tw_mix(*sum, (uintptr_t)value ^ (uint64_t)(uintptr_t)key << 20);
        }
    }
    return true;
}

static bool mix_tensors(uint64_t *sum, PyObject *tensors, const dlpack_exchange *exchange)
{
    for (Py_ssize_t i = 0, count = PyTuple_Size(tensors); i < count; i++) {
        dlpack_tensor tensor;
        if (exchange->describe(item_of(tensors, i, count), &tensor) != 0)
            return false;
        *sum = tw_mix(tw_mix(*sum, (uintptr_t)tensor.data + tensor.byte_offset), tensor.dtype);
        for (int axis = 0; axis < tensor.rank; axis++)
            *sum = tw_mix(tw_mix(*sum, (uint64_t)tensor.shape[axis]),
                          tensor.strides ? (uint64_t)tensor.strides[axis] : 0);
    }
    return true;
}

static PyObject *fingerprint(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *containers, *tensors, *capsule;
    if (!PyArg_ParseTuple(args, "O!O!O", &PyTuple_Type, &containers, &PyTuple_Type, &tensors,
                          &capsule))
        return NULL;
    const dlpack_exchange *exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    if (!exchange)
        return NULL;
    if (exchange->major != 1 || !exchange->describe)
        return PyErr_Format(PyExc_NotImplementedError, "DLPack %u is not supported",
                            exchange->major);
    uint64_t sum = 0;
    if (!mix_containers(&sum, containers) || !mix_tensors(&sum, tensors, exchange))
        return NULL;
    return PyLong_FromUnsignedLongLong(sum);
}

bool py_add_fingerprint(PyObject *module)
{
    static PyMethodDef functions[] = {{"fingerprint", fingerprint, METH_VARARGS}, {0}};
    return PyModule_AddFunctions(module, functions) == 0 &&
           PyModule_AddIntConstant(module, "WEIGHT_BYTES_COMPARED_WHOLE",
                                   TW_WEIGHT_BYTES_COMPARED_WHOLE) == 0;
}
