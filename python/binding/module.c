/* tilework._C: the module, its exceptions and the settings. */
#include "binding.h"

#include <string.h>

#include "device/dry_run.h"
#include "ops/primitives.h"

static PyObject *out_of_memory;

/* NULL, or a list that gets the class and the text of each error, even of one that is caught. */
static PyObject *failure_log;

PyObject *py_raise(tw_status status, const tw_error *err, PyObject *invalid)
{
    PyObject *kinds[] = {
        [TW_ERR_INVALID] = invalid,
        [TW_ERR_UNSUPPORTED] = PyExc_NotImplementedError,
        [TW_ERR_CARD_LIMIT] = out_of_memory,
        [TW_ERR_NO_MEMORY] = PyExc_MemoryError,
    };
    if (failure_log) {
        PyObject *entry =
            Py_BuildValue("(ON)", kinds[status], PyUnicode_FromFormat("%s", err->message));
        if (!py_append(Py_NewRef(failure_log), entry))
            return NULL;
        Py_DECREF(failure_log);
    }
    /* "%s" replaces bytes that are not UTF-8, such as a character that was cut in two. */
    return PyErr_Format(kinds[status], "%s", err->message);
}

PyObject *py_none_or_raise(tw_status status, const tw_error *err)
{
    return status == TW_OK ? Py_NewRef(Py_None) : py_raise(status, err, PyExc_ValueError);
}

PyObject *py_append(PyObject *list, PyObject *item)
{
    if (!item || PyList_Append(list, item) != 0)
        Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

PyTypeObject *py_add_type(PyObject *module, PyType_Spec *spec)
{
    PyObject *type = PyType_FromSpec(spec);
    if (type && PyModule_AddType(module, (PyTypeObject *)type) != 0)
        Py_CLEAR(type);
    return (PyTypeObject *)type;
}

void py_free_object(PyObject *self)
{
    PyObject *type = (PyObject *)Py_TYPE(self);
    ((freefunc)PyType_GetSlot(Py_TYPE(self), Py_tp_free))(self);
    Py_DECREF(type);
}

static PyObject *get_settings(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    tw_settings settings;
    tw_error err;
    tw_status status = tw_settings_get(&settings, &err);
    if (status != TW_OK)
        return py_raise(status, &err, PyExc_ValueError);
    return Py_BuildValue("(isN)", settings.threads, settings.isa,
                         PyBool_FromLong(settings.log_ops));
}

static PyObject *set_settings(PyObject *Py_UNUSED(module), PyObject *args)
{
    tw_settings settings;
    int log_ops;
    if (!PyArg_ParseTuple(args, "isp", &settings.threads, &settings.isa, &log_ops))
        return NULL;
    settings.log_ops = log_ops;
    tw_error err;
    return py_none_or_raise(tw_settings_set(&settings, &err), &err);
}

static PyObject *share_openmp(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    return PyBool_FromLong(tw_threads_share_openmp());
}

static PyObject *begin_dry_run(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    tw_dry_run_begin();
    Py_RETURN_NONE;
}

static PyObject *end_dry_run(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    tw_dry_run_end();
    Py_RETURN_NONE;
}

static PyObject *dry_run_is_on(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    return PyBool_FromLong(tw_dry_run_is_on());
}

static PyObject *log_failures(PyObject *Py_UNUSED(module), PyObject *list)
{
    if (!PyList_Check(list))
        return PyErr_Format(PyExc_TypeError, "expected a list");
    Py_XDECREF(failure_log);
    failure_log = Py_NewRef(list);
    Py_RETURN_NONE;
}

static PyObject *copy_array(PyObject *Py_UNUSED(module), PyObject *args)
{
    tw_array source, target;
    if (!PyArg_ParseTuple(args, "O&O&", py_to_array, &source, py_to_array, &target))
        return NULL;
    tw_view from = tw_view_of_array(&source), to = tw_view_of_array(&target);
    tw_error err;
    tw_status status =
        tw_op_run(&tw_op_copy, &(tw_op_args){&(tw_copy_params){to.dtype}, &from, 1}, &to, &err);
    return py_none_or_raise(status, &err);
}

static PyMethodDef functions[] = {
    {"log_failures", log_failures, METH_O, NULL},
    {"copy_array", copy_array, METH_VARARGS, NULL},
    {"dry_run_begin", begin_dry_run, METH_NOARGS, NULL},
    {"dry_run_end", end_dry_run, METH_NOARGS, NULL},
    {"dry_run_is_on", dry_run_is_on, METH_NOARGS, NULL},
    {"get_settings", get_settings, METH_NOARGS, NULL},
    {"set_settings", set_settings, METH_VARARGS, NULL},
    {"share_openmp", share_openmp, METH_NOARGS, NULL},
    {0},
};

static PyObject *add_exception(PyObject *module, const char *name, PyObject *base, const char *doc)
{
    PyObject *kind = PyErr_NewExceptionWithDoc(name, doc, base, NULL);
    if (kind && PyModule_AddObjectRef(module, strrchr(name, '.') + 1, kind) != 0)
        Py_CLEAR(kind);
    return kind;
}

static bool fill_module(PyObject *module)
{
    out_of_memory = add_exception(module, "tilework.OutOfMemory", PyExc_RuntimeError,
                                  "The work would not fit the card's DRAM or L1.");
    return out_of_memory &&
           add_exception(module, "tilework.PortabilityWarning", PyExc_UserWarning,
                         "A card would not give this result.") &&
           PyModule_AddStringConstant(module, "version", tw_version()) == 0 &&
           py_add_card_plan(module) && py_add_fingerprint(module) && py_add_fit(module) &&
           py_add_graph(module) && py_add_program(module) && py_add_recorder(module) &&
           py_add_ttnn(module);
}

PyMODINIT_FUNC PyInit__C(void);
PyMODINIT_FUNC PyInit__C(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tilework._C", .m_size = -1,
                                     .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill_module(module))
        Py_CLEAR(module);
    return module;
}
