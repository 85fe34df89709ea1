/* What `tilework fit` asks of a program. */
#include "binding.h"

#include "program/fit.h"

static bool append_item(void *context, const tw_fit_item *item)
{
    PyObject *entry = Py_BuildValue("(sLzzi)", item->name, (long long)item->bytes, item->note,
                                    item->source.file, item->source.line);
    bool added = entry && PyList_Append(context, entry) == 0;
    Py_XDECREF(entry);
    return added;
}

static PyObject *fit_program(PyObject *Py_UNUSED(module), PyObject *args)
{
    tw_program *program;
    const char *card, *format;
    if (!PyArg_ParseTuple(args, "O&zz", py_to_program, &program, &card, &format))
        return NULL;
    PyObject *items = PyList_New(0);
    if (!items)
        return NULL;
    tw_fit fit;
    tw_error err;
    tw_status status = tw_program_fit(program, card, format, append_item, items, &fit, &err);
    if (status != TW_OK) {
        Py_DECREF(items);
        return PyErr_Occurred() ? NULL : py_raise(status, &err, PyExc_ValueError);
    }
    typedef unsigned long long bytes;
    return Py_BuildValue("(NN(KKKK)N)", PyUnicode_FromFormat("%s", fit.refusal.message),
                         PyUnicode_FromFormat("%s", fit.fullest.message),
                         (bytes)fit.memory.dram_peak, (bytes)fit.memory.dram_size,
                         (bytes)fit.memory.l1_peak, (bytes)fit.memory.l1_size, items);
}

bool py_add_fit(PyObject *module)
{
    static PyMethodDef functions[] = {{"fit_program", fit_program, METH_VARARGS, NULL}, {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
