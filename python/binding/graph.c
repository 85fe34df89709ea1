/* The classes Graph and Weights. */
#include "binding.h"

#include "graph/pass_switch.h"

typedef struct graph_object {
    PyObject_HEAD
    tw_graph *graph;
} graph_object;

typedef struct weights_object {
    PyObject_HEAD
    tw_weights *weights;
} weights_object;

static PyTypeObject *graph_type, *weights_type;

static tw_graph *graph_of(PyObject *self)
{
    return ((graph_object *)self)->graph;
}

static tw_weights *weights_of(PyObject *self)
{
    return ((weights_object *)self)->weights;
}

static bool has_type(PyObject *object, PyTypeObject *type)
{
    if (!PyObject_TypeCheck(object, type))
        PyErr_Format(PyExc_TypeError, "expected %R, got %R", type, object);
    return !PyErr_Occurred();
}

int py_to_graph(PyObject *object, void *out_graph)
{
    if (!has_type(object, graph_type))
        return false;
    *(tw_graph **)out_graph = graph_of(object);
    return true;
}

int py_to_weights(PyObject *object, void *out_weights)
{
    if (!has_type(object, weights_type))
        return false;
    *(tw_weights **)out_weights = weights_of(object);
    return true;
}

static PyObject *graph_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                           PyObject *Py_UNUSED(names))
{
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && tw_graph_create(&((graph_object *)self)->graph, NULL) != TW_OK) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    return self;
}

static void graph_dealloc(PyObject *self)
{
    tw_graph_destroy(graph_of(self));
    py_free_object(self);
}

typedef tw_status add_function(tw_graph *, const char *, tw_type, tw_value *, tw_error *);

static PyObject *add_named(PyObject *self, PyObject *args, add_function *add)
{
    const char *name;
    tw_type type;
    if (!PyArg_ParseTuple(args, "sO&", &name, py_to_type, &type))
        return NULL;
    tw_value value;
    tw_error err;
    tw_status status = add(graph_of(self), name, type, &value, &err);
    return status == TW_OK ? PyLong_FromLong(value) : py_raise(status, &err, PyExc_ValueError);
}

static PyObject *graph_add_input(PyObject *self, PyObject *args)
{
    return add_named(self, args, tw_graph_add_input);
}

static PyObject *graph_add_weight(PyObject *self, PyObject *args)
{
    return add_named(self, args, tw_graph_add_weight);
}

static PyObject *graph_add_state(PyObject *self, PyObject *args)
{
    return add_named(self, args, tw_graph_add_state);
}

static PyObject *graph_add_update(PyObject *self, PyObject *args)
{
    tw_value target, value;
    tw_error err;
    if (!PyArg_ParseTuple(args, "ii", &target, &value))
        return NULL;
    return py_none_or_raise(tw_graph_add_update(graph_of(self), target, value, &err), &err);
}

static PyObject *graph_add_output(PyObject *self, PyObject *args)
{
    tw_value value;
    tw_error err;
    if (!PyArg_ParseTuple(args, "i", &value))
        return NULL;
    return py_none_or_raise(tw_graph_add_output(graph_of(self), value, &err), &err);
}

static PyObject *graph_set_source(PyObject *self, PyObject *args)
{
    tw_source source;
    tw_error err;
    if (!PyArg_ParseTuple(args, "zi", &source.file, &source.line))
        return NULL;
    return py_none_or_raise(tw_graph_set_source(graph_of(self), source, &err), &err);
}

static PyObject *graph_value_type(PyObject *self, PyObject *args)
{
    tw_value value;
    if (!PyArg_ParseTuple(args, "i", &value))
        return NULL;
    tw_type type = tw_graph_value_type(graph_of(self), value);
    return py_from_type(&type);
}

/* A tensor is {"value": number} and a dtype is {"dtype": name}. */
static bool to_graph_arg(PyObject *object, tw_arg *out_arg)
{
    PyObject *value = PyDict_Check(object) ? PyDict_GetItemString(object, "value") : NULL;
    PyObject *dtype = PyDict_Check(object) ? PyDict_GetItemString(object, "dtype") : NULL;
    out_arg->kind = value ? TW_ARG_VALUE : TW_ARG_DTYPE;
    if (value || dtype)
        return value ? PyArg_Parse(value, "i", &out_arg->value)
                     : py_to_dtype(dtype, &out_arg->dtype);
    PyErr_Format(PyExc_NotImplementedError, "the argument %R is not supported", object);
    return false;
}

static PyObject *add_op(tw_graph *graph, const char *name, PyObject *named, tw_arg *args,
                        tw_value *results, Py_ssize_t result_count)
{
    PyObject *key, *item;
    size_t count = 0;
    for (Py_ssize_t at = 0; PyDict_Next(named, &at, &key, &item); count++) {
        if (!py_to_arg(item, to_graph_arg, &args[count]))
            return NULL;
        args[count].name = PyUnicode_AsUTF8AndSize(key, NULL);
        if (!args[count].name)
            return NULL;
    }
    tw_error err;
    tw_status status =
        tw_graph_add_op(graph, name, args, count, results, (size_t)result_count, &err);
    if (status != TW_OK)
        return py_raise(status, &err, PyExc_ValueError);
    PyObject *list = PyList_New(0);
    for (Py_ssize_t i = 0; list && i < result_count; i++)
        list = py_append(list, PyLong_FromLong(results[i]));
    return list;
}

static PyObject *graph_add_op(PyObject *self, PyObject *call)
{
    const char *name;
    PyObject *named;
    Py_ssize_t result_count;
    if (!PyArg_ParseTuple(call, "sO!n", &name, &PyDict_Type, &named, &result_count))
        return NULL;
    Py_ssize_t count = PyDict_Size(named);
    tw_arg *args = PyMem_Calloc((size_t)count, sizeof *args);
    tw_value *results = PyMem_Calloc((size_t)result_count, sizeof *results);
    PyObject *list = args && results
                         ? add_op(graph_of(self), name, named, args, results, result_count)
                         : PyErr_NoMemory();
    for (Py_ssize_t i = 0; args && i < count; i++)
        py_arg_free(&args[i]);
    PyMem_Free(args);
    PyMem_Free(results);
    return list;
}

static PyObject *aten_op_names(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && tw_graph_op_name(i); i++)
        list = py_append(list, PyUnicode_FromString(tw_graph_op_name(i)));
    return list;
}

static PyObject *weights_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                             PyObject *Py_UNUSED(names))
{
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && tw_weights_create(&((weights_object *)self)->weights, NULL) != TW_OK) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    return self;
}

static void weights_dealloc(PyObject *self)
{
    tw_weights_release(weights_of(self));
    py_free_object(self);
}

static PyObject *weights_bind(PyObject *self, PyObject *args)
{
    const char *name;
    tw_array array;
    tw_error err;
    if (!PyArg_ParseTuple(args, "sO&", &name, py_to_array, &array))
        return NULL;
    return py_none_or_raise(tw_weights_bind(weights_of(self), name, &array, &err), &err);
}

static PyObject *weights_notice_changes(PyObject *self, PyObject *Py_UNUSED(none))
{
    tw_weights_notice_changes(weights_of(self));
    Py_RETURN_NONE;
}

static PyObject *pass_names(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    PyObject *names = PyList_New(0);
    for (size_t i = 0; names && tw_pass_name(i); i++)
        names = py_append(names, PyUnicode_FromString(tw_pass_name(i)));
    return names;
}

bool py_add_graph(PyObject *module)
{
    static PyMethodDef functions[] = {{"aten_op_names", aten_op_names, METH_NOARGS},
                                      {"pass_names", pass_names, METH_NOARGS},
                                      {0}};
    static PyMethodDef graph_methods[] = {
        {"add_input", graph_add_input, METH_VARARGS},
        {"add_weight", graph_add_weight, METH_VARARGS},
        {"add_state", graph_add_state, METH_VARARGS},
        {"add_update", graph_add_update, METH_VARARGS},
        {"add_output", graph_add_output, METH_VARARGS},
        {"add_op", graph_add_op, METH_VARARGS},
        {"set_source", graph_set_source, METH_VARARGS},
        {"value_type", graph_value_type, METH_VARARGS},
        {0},
    };
    static PyMethodDef weights_methods[] = {
        {"bind", weights_bind, METH_VARARGS},
        {"notice_changes", weights_notice_changes, METH_NOARGS},
        {0},
    };
    PyType_Slot graph_slots[] = {{Py_tp_new, graph_new},
                                 {Py_tp_dealloc, graph_dealloc},
                                 {Py_tp_methods, graph_methods},
                                 {0}};
    PyType_Slot weights_slots[] = {{Py_tp_new, weights_new},
                                   {Py_tp_dealloc, weights_dealloc},
                                   {Py_tp_methods, weights_methods},
                                   {0}};
    graph_type = py_add_type(
        module, &(PyType_Spec){"tilework._C.Graph", sizeof(graph_object), .slots = graph_slots});
    if (!graph_type)
        return false;
    weights_type = py_add_type(module, &(PyType_Spec){"tilework._C.Weights", sizeof(weights_object),
                                                      .slots = weights_slots});
    return weights_type && PyModule_AddFunctions(module, functions) == 0;
}
