/* The class Program. */
#include "binding.h"

#include <errno.h>

#include "program/program.h"

typedef struct program_object {
    PyObject_HEAD
    tw_program *program;
} program_object;

static PyTypeObject *program_type;

static tw_program *program_of(PyObject *self)
{
    return ((program_object *)self)->program;
}

int py_to_program(PyObject *object, void *out_program)
{
    if (!PyObject_TypeCheck(object, program_type)) {
        PyErr_SetString(PyExc_TypeError, "expected a tilework._C.Program");
        return false;
    }
    *(tw_program **)out_program = program_of(object);
    return true;
}

static PyObject *program_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(names))
{
    tw_graph *graph;
    tw_weights *weights;
    tw_compile_options options = {0};
    if (!PyArg_ParseTuple(args, "O&O&z|zz", py_to_graph, &graph, py_to_weights, &weights,
                          &options.math_fidelity, &options.data_format, &options.card))
        return NULL;
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    tw_error err;
    tw_status status =
        tw_program_compile(graph, weights, &options, &((program_object *)self)->program, &err);
    if (status == TW_OK)
        return self;
    Py_DECREF(self);
    return py_raise(status, &err, PyExc_ValueError);
}

static void program_dealloc(PyObject *self)
{
    tw_program_destroy(program_of(self));
    py_free_object(self);
}

static PyObject *program_prepare(PyObject *self, PyObject *Py_UNUSED(none))
{
    tw_error err;
    PyThreadState *state = PyEval_SaveThread();
    tw_status status = tw_program_prepare(program_of(self), &err);
    PyEval_RestoreThread(state);
    return py_none_or_raise(status, &err);
}

static PyObject *program_is_random(PyObject *self, PyObject *Py_UNUSED(none))
{
    return PyBool_FromLong(tw_program_is_random(program_of(self)));
}

static PyObject *program_data_format(PyObject *self, PyObject *Py_UNUSED(none))
{
    tw_dtype format = program_of(self)->data_format;
    return Py_BuildValue("z", format == TW_DTYPE_NONE ? NULL : tw_dtype_name(format));
}

static PyObject *program_seed(PyObject *self, PyObject *args)
{
    unsigned long long seed;
    if (!PyArg_ParseTuple(args, "K", &seed))
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    tw_program_seed(program_of(self), seed);
    PyEval_RestoreThread(state);
    Py_RETURN_NONE;
}

static PyObject *program_set_name(PyObject *self, PyObject *encoded)
{
    const char *name = PyBytes_AsString(encoded);
    if (!name)
        return NULL;
    return tw_card_plan_set_name(program_of(self)->card, name) ? Py_NewRef(Py_None)
                                                               : PyErr_NoMemory();
}

static PyObject *program_record_call(PyObject *self, PyObject *Py_UNUSED(none))
{
    tw_card_plan_record_call(program_of(self)->card);
    Py_RETURN_NONE;
}

typedef tw_status half_run(tw_program *, const tw_array *, size_t, const tw_array *, size_t,
                           tw_error *);

static PyObject *program_packed_bytes(PyObject *self, PyObject *Py_UNUSED(none))
{
    return PyLong_FromUnsignedLongLong(tw_program_packed_bytes(program_of(self)));
}

static PyObject *load_program(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *path;
    const char *card;
    if (!PyArg_ParseTuple(args, "O&z", PyUnicode_FSConverter, &path, &card))
        return NULL;
    const char *name = PyBytes_AsString(path);
    PyObject *self = PyType_GenericAlloc(program_type, 0);
    if (self) {
        tw_error err;
        PyThreadState *state = PyEval_SaveThread();
        tw_status status = tw_program_load(name, card, &((program_object *)self)->program, &err);
        PyEval_RestoreThread(state);
        if (status != TW_OK) {
            Py_DECREF(self);
            self = py_raise(status, &err, PyExc_ValueError);
        }
    }
    Py_DECREF(path);
    return self;
}

static PyObject *program_save(PyObject *self, PyObject *given)
{
    PyObject *path;
    if (!PyUnicode_FSConverter(given, (void *)&path))
        return NULL;
    const char *name = PyBytes_AsString(path);
    tw_error err;
    PyThreadState *state = PyEval_SaveThread();
    tw_status status = tw_program_save(program_of(self), name, &err);
    int reason = errno;
    PyEval_RestoreThread(state);
    Py_DECREF(path);
    errno = reason;
    return reason ? PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, given)
                  : py_none_or_raise(status, &err);
}

/* `arrays` lists the inputs and then the outputs. Without `half`, the run is whole. */
static bool run(PyObject *self, PyObject *args, half_run *half, double *out_seconds)
{
    PyObject *list;
    Py_ssize_t input_count;
    if (!PyArg_ParseTuple(args, "O!n", &PyList_Type, &list, &input_count))
        return false;
    Py_ssize_t count = PyList_Size(list);
    tw_array *arrays = PyMem_Calloc((size_t)count, sizeof *arrays);
    if (!arrays)
        return PyErr_NoMemory() != NULL;
    bool converted = true;
    for (Py_ssize_t i = 0; i < count && converted; i++)
        converted = py_to_array(PyList_GetItem(list, i), &arrays[i]);
    if (converted) {
        tw_error err;
        PyThreadState *state = PyEval_SaveThread();
        size_t inputs = (size_t)input_count, outputs = (size_t)(count - input_count);
        tw_status status =
            half ? half(program_of(self), arrays, inputs, arrays + inputs, outputs, &err)
                 : tw_program_profile(program_of(self), arrays, inputs, arrays + inputs, outputs,
                                      out_seconds, &err);
        PyEval_RestoreThread(state);
        if (status != TW_OK)
            py_raise(status, &err, PyExc_ValueError);
    }
    PyMem_Free(arrays);
    return !PyErr_Occurred();
}

static PyObject *program_run(PyObject *self, PyObject *args)
{
    return run(self, args, NULL, NULL) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *program_begin(PyObject *self, PyObject *args)
{
    return run(self, args, tw_program_begin, NULL) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *program_finish(PyObject *self, PyObject *args)
{
    return run(self, args, tw_program_finish, NULL) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *program_profile(PyObject *self, PyObject *args)
{
    tw_host_step step;
    size_t count = 0;
    while (tw_program_get_host_step(program_of(self), count, &step))
        count++;
    double *seconds = PyMem_Calloc(count, sizeof *seconds);
    if (!seconds)
        return PyErr_NoMemory();
    PyObject *list = run(self, args, NULL, seconds) ? PyList_New(0) : NULL;
    for (size_t i = 0; list && tw_program_get_host_step(program_of(self), i, &step); i++)
        list = py_append(list, Py_BuildValue("(sN(zi)ddd)", step.kernel, py_from_type(&step.type),
                                             step.source.file, step.source.line, step.flops,
                                             step.bytes, seconds[i]));
    PyMem_Free(seconds);
    return list;
}

static PyObject *list_types(PyObject *self, bool (*get)(const tw_program *, size_t, tw_type *))
{
    PyObject *list = PyList_New(0);
    tw_type type;
    for (size_t i = 0; list && get(program_of(self), i, &type); i++)
        list = py_append(list, py_from_type(&type));
    return list;
}

static PyObject *program_input_types(PyObject *self, PyObject *Py_UNUSED(none))
{
    return list_types(self, tw_program_get_input);
}

static PyObject *program_output_types(PyObject *self, PyObject *Py_UNUSED(none))
{
    return list_types(self, tw_program_get_output);
}

static PyObject *program_input_names(PyObject *self, PyObject *Py_UNUSED(none))
{
    PyObject *list = PyList_New(0);
    const char *name;
    for (size_t i = 0; list && (name = tw_program_input_name(program_of(self), i)) != NULL; i++)
        list = py_append(list, PyUnicode_FromFormat("%s", name)); /* it may not be UTF-8 */
    return list;
}

static PyObject *program_updated_inputs(PyObject *self, PyObject *Py_UNUSED(none))
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && tw_program_input_name(program_of(self), i); i++)
        if (tw_program_updates_input(program_of(self), i))
            list = py_append(list, PyLong_FromSize_t(i));
    return list;
}

static PyObject *program_card_steps(PyObject *self, PyObject *Py_UNUSED(none))
{
    PyObject *list = PyList_New(0);
    tw_card_step step;
    for (size_t i = 0; list && tw_program_get_card_step(program_of(self), i, &step); i++)
        list = py_append(list, Py_BuildValue("(sN(zi)Ns)", step.op, py_from_type(&step.type),
                                             step.source.file, step.source.line,
                                             PyBool_FromLong(step.estimate), step.note));
    return list;
}

static PyObject *program_memory(PyObject *self, PyObject *Py_UNUSED(none))
{
    typedef unsigned long long bytes;
    tw_program_memory memory = tw_program_get_memory(program_of(self));
    return Py_BuildValue("(sKKKKK)", memory.card, (bytes)memory.dram_peak, (bytes)memory.dram_size,
                         (bytes)memory.l1_peak, (bytes)memory.l1_size, (bytes)memory.host_scratch);
}

bool py_add_program(PyObject *module)
{
    static PyMethodDef functions[] = {{"load_program", load_program, METH_VARARGS}, {0}};
    static PyMethodDef methods[] = {
        {"packed_bytes", program_packed_bytes, METH_NOARGS},
        {"prepare", program_prepare, METH_NOARGS},
        {"is_random", program_is_random, METH_NOARGS},
        {"data_format", program_data_format, METH_NOARGS},
        {"set_name", program_set_name, METH_O},
        {"record_call", program_record_call, METH_NOARGS},
        {"seed", program_seed, METH_VARARGS},
        {"run", program_run, METH_VARARGS},
        {"begin", program_begin, METH_VARARGS},
        {"finish", program_finish, METH_VARARGS},
        {"profile", program_profile, METH_VARARGS},
        {"input_types", program_input_types, METH_NOARGS},
        {"output_types", program_output_types, METH_NOARGS},
        {"input_names", program_input_names, METH_NOARGS},
        {"updated_inputs", program_updated_inputs, METH_NOARGS},
        {"save", program_save, METH_O},
        {"card_steps", program_card_steps, METH_NOARGS},
        {"memory", program_memory, METH_NOARGS},
        {0},
    };
    PyType_Slot slots[] = {
        {Py_tp_new, program_new}, {Py_tp_dealloc, program_dealloc}, {Py_tp_methods, methods}, {0}};
    program_type = py_add_type(
        module, &(PyType_Spec){"tilework._C.Program", sizeof(program_object), .slots = slots});
    return program_type && PyModule_AddFunctions(module, functions) == 0;
}
