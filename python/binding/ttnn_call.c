/* Calls a TT-NN op: Python objects to arguments, and results back.
 *
 * An object that is not plain data gives its plain form as the attribute `_spelling`. A dict at the
 * end of a list or a tuple holds further items, by name. */
#include "ttnn.h"

#include <string.h>

#include "ttnn/registry.h"

enum {
    DEEPEST_NESTING = 12
};

static const char array_capsule[] = "tilework.array";
static PyObject *portability_warning;

/* Interned: making these names anew would cost a tenth of a small op. */
static PyObject *file_attribute, *caller_attribute, *spelling_attribute;

/* The folder of the ttnn package, whose frames are not the user's. */
static PyObject *package_folder;

/* Keeps `object`, a new reference, alive in the list `kept`. Another thread may change the caller's
 * lists while the op runs. */
static PyObject *keep(PyObject *kept, PyObject *object)
{
    bool added = object && PyList_Append(kept, object) == 0;
    Py_XDECREF(object);
    return added ? object : NULL;
}

/* NOLINTBEGIN(misc-no-recursion): bounded by DEEPEST_NESTING. */
static bool to_arg(PyObject *object, PyObject *kept, int depth, tw_arg *out_arg);

/* The first `count` items of a tuple, and then those of `named`, which may be NULL. */
static bool to_list(PyObject *tuple, Py_ssize_t count, PyObject *named, PyObject *kept, int depth,
                    tw_arg *out_arg)
{
    if (named) {
        named = keep(kept, PyDict_Copy(named));
        if (!named)
            return false;
    }
    Py_ssize_t total = count + (named ? PyDict_Size(named) : 0);
    PyObject *room =
        keep(kept, PyByteArray_FromStringAndSize(NULL, total * (Py_ssize_t)sizeof(tw_arg)));
    if (!room)
        return false;
    tw_arg *items = total ? (tw_arg *)PyByteArray_AsString(room) : NULL;
    *out_arg = (tw_arg){.kind = TW_ARG_LIST, .list = {items, (size_t)total}};

    Py_ssize_t position = 0;
    for (Py_ssize_t i = 0; i < total; i++) {
        PyObject *name = NULL, *value = NULL;
        if (i < count)
            value = PyTuple_GetItem(tuple, i);
        else
            PyDict_Next(named, &position, &name, &value);
        if (!to_arg(value, kept, depth + 1, &items[i]))
            return false;
        items[i].name = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
        if (name && !items[i].name)
            return false;
    }
    return true;
}

static bool sequence_to_arg(PyObject *sequence, PyObject *kept, int depth, tw_arg *out_arg)
{
    PyObject *tuple = keep(kept, PySequence_Tuple(sequence));
    if (!tuple)
        return false;
    Py_ssize_t count = PyTuple_Size(tuple);
    PyObject *last = count ? PyTuple_GetItem(tuple, count - 1) : NULL;
    PyObject *named = last && PyDict_Check(last) ? last : NULL;
    return to_list(tuple, named ? count - 1 : count, named, kept, depth, out_arg);
}

/* A new reference to the plain form of anything else. Arrays of one value count as numbers. */
static PyObject *plain_form(PyObject *object)
{
    PyObject *spelling = PyObject_GetAttr(object, spelling_attribute);
    if (spelling || !PyErr_ExceptionMatches(PyExc_AttributeError))
        return spelling;
    PyErr_Clear();
    if (PyNumber_Check(object) && !PyObject_HasAttrString(object, "__len__"))
        return PyIndex_Check(object) ? PyNumber_Index(object) : PyNumber_Float(object);
    PyObject *only_value =
        PyNumber_Check(object) ? PyObject_CallMethod(object, "item", NULL) : NULL;
    if (only_value)
        return only_value;
    PyErr_Clear();
    return PyErr_Format(PyExc_TypeError,
                        "a TT-NN op takes no %R; use ttnn.from_torch for a tensor, and ttnn's own "
                        "names for dtypes and layouts",
                        (PyObject *)Py_TYPE(object));
}

static bool other_to_arg(PyObject *object, PyObject *kept, int depth, tw_arg *out_arg)
{
    PyObject *plain = keep(kept, plain_form(object));
    return plain && to_arg(plain, kept, depth + 1, out_arg);
}

static bool to_arg(PyObject *object, PyObject *kept, int depth, tw_arg *out_arg)
{
    if (py_handle_to_arg(object, out_arg))
        return true;
    if (depth > DEEPEST_NESTING) {
        PyErr_SetString(PyExc_TypeError, "an argument of a TT-NN op is nested too deeply");
        return false;
    }
    if (object == Py_None)
        *out_arg = TW_NONE;
    else if (PyBool_Check(object))
        *out_arg = TW_FLAG(object == Py_True);
    else if (PyLong_Check(object))
        *out_arg = TW_INT(PyLong_AsLongLong(object));
    else if (PyFloat_Check(object))
        *out_arg = TW_FLOAT(PyFloat_AsDouble(object));
    else if (PyUnicode_Check(object))
        *out_arg = TW_STRING(PyUnicode_AsUTF8AndSize(object, NULL));
    else if (PyCapsule_IsValid(object, array_capsule))
        *out_arg = TW_ARRAY(PyCapsule_GetPointer(object, array_capsule));
    else if (PyTuple_Check(object) || PyList_Check(object))
        return sequence_to_arg(object, kept, depth, out_arg);
    else
        return other_to_arg(object, kept, depth, out_arg);
    return !PyErr_Occurred();
}
/* NOLINTEND(misc-no-recursion) */

bool py_find_source(PyObject *kept, tw_source *out_source, int *out_level)
{
    PyObject *frame = (PyObject *)PyEval_GetFrame();
    for (*out_level = 1; frame && frame != Py_None; ++*out_level) {
        PyObject *code = (PyObject *)PyFrame_GetCode((PyFrameObject *)frame);
        PyObject *file = keep(kept, PyObject_GetAttr(code, file_attribute));
        Py_DECREF(code);
        if (!file)
            return false;
        if (!package_folder ||
            PyUnicode_Tailmatch(file, package_folder, 0, PY_SSIZE_T_MAX, -1) != 1) {
            /* A name that is not UTF-8 is left out. */
            *out_source = (tw_source){PyUnicode_AsUTF8AndSize(file, NULL),
                                      PyFrame_GetLineNumber((PyFrameObject *)frame)};
            PyErr_Clear();
            return true;
        }
        frame = keep(kept, PyObject_GetAttr(frame, caller_attribute));
    }
    return !PyErr_Occurred();
}

static PyObject *from_result(const tw_arg *result)
{
    if (result->kind == TW_ARG_TENSOR)
        return py_from_tensor(result->tensor);
    if (result->kind == TW_ARG_FLOAT)
        return PyFloat_FromDouble(result->real);
    if (result->kind == TW_ARG_BOOL)
        return PyBool_FromLong(result->integer != 0);
    return result->kind == TW_ARG_INT ? PyLong_FromLongLong(result->integer) : Py_NewRef(Py_None);
}

static bool share_group(const tw_arg *a, const tw_arg *b)
{
    return a->name && b->name && strcmp(a->name, b->name) == 0;
}

static PyObject *from_complex(const tw_arg *parts)
{
    PyObject *module = PyImport_ImportModule("ttnn._complex");
    PyObject *real = module ? from_result(&parts[0]) : NULL;
    PyObject *imag = real ? from_result(&parts[1]) : NULL;
    PyObject *value = imag ? PyObject_CallMethod(module, "complex_tensor", "OO", real, imag) : NULL;
    Py_XDECREF(module);
    Py_XDECREF(real);
    Py_XDECREF(imag);
    return value;
}

/* The result or the tuple that starts at *next, which moves past it. */
static PyObject *from_group(const tw_ttnn_results *results, size_t *next)
{
    const tw_arg *first = &results->items[(*next)++];
    if (!first->name)
        return from_result(first);
    if (first->name == tw_complex_parts[0]) {
        ++*next;
        return from_complex(first);
    }
    Py_ssize_t count = 1;
    for (; *next < results->count && share_group(first, &results->items[*next]); ++*next)
        count++;
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++) {
        PyObject *item = from_result(&first[i]);
        if (!item || PyTuple_SetItem(tuple, i, item) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *from_results(const tw_ttnn_results *results)
{
    if (results->count <= 1 && !results->is_list)
        return from_result(results->count ? results->items : &TW_NONE);
    if (!results->is_list && results->items->name == tw_complex_parts[0])
        return from_complex(results->items);
    PyObject *list = PyList_New(0);
    for (size_t next = 0; list && next < results->count;)
        list = py_append(list, from_group(results, &next));
    if (results->is_list)
        return list;
    PyObject *tuple = list ? PyList_AsTuple(list) : NULL;
    Py_XDECREF(list);
    return tuple;
}

/* Upstream raises TypeError for a call that matches no signature, and RuntimeError for the rest. */
static PyObject *raise_failure(const char *name, const tw_arg *args, tw_status status,
                               const tw_error *err)
{
    const tw_registered_op *found = tw_registry_find(name);
    bool matches = !found || tw_registry_match(found, args->list.items, args->list.count, &found,
                                               NULL) == TW_OK;
    return py_raise(status, err, matches ? PyExc_RuntimeError : PyExc_TypeError);
}

static bool has_string(PyObject *positional, PyObject *named, const tw_arg *args, size_t index)
{
    const tw_arg *arg = &args->list.items[index];
    return arg->kind == TW_ARG_STRING &&
           PyUnicode_Check(arg->name ? PyDict_GetItemString(named, arg->name)
                                     : PyTuple_GetItem(positional, (Py_ssize_t)index));
}

/* C callers spell layouts and dtypes by name, but upstream's Python takes only the members. */
static bool check_strings(const char *name, PyObject *positional, PyObject *named,
                          const tw_arg *args)
{
    for (size_t i = 0; i < args->list.count; i++) {
        if (!has_string(positional, named, args, i))
            continue;
        const tw_registered_op *row = tw_registry_find(name);
        if (!row || tw_registry_match(row, args->list.items, args->list.count, &row, NULL) != TW_OK)
            return true;
        tw_fields fields = {row->schema, args->list.items, args->list.count};
        for (size_t k = 0; k < row->schema->count; k++) {
            const tw_param *param = &row->schema->params[k];
            const char *type = param->type->name;
            if (tw_fields_at(&fields, k) == &fields.args[i] &&
                (strcmp(type, "Layout") == 0 || strcmp(type, "DataType") == 0)) {
                PyErr_Format(PyExc_TypeError, "ttnn.%s: %s must be a ttnn.%s, not a string", name,
                             param->name, type);
                return false;
            }
        }
    }
    return true;
}

static PyObject *call_keeping(const char *name, PyObject *positional, PyObject *named,
                              PyObject *kept)
{
    tw_arg args;
    tw_source source = {0};
    int level;
    if (!to_list(positional, PyTuple_Size(positional), PyDict_Size(named) ? named : NULL, kept, 0,
                 &args) ||
        !check_strings(name, positional, named, &args) || !py_find_source(kept, &source, &level))
        return NULL;

    tw_ttnn_results results;
    tw_error err;
    PyThreadState *thread = PyEval_SaveThread();
    tw_status status = tw_ttnn_call(name, args.list.items, args.list.count, source, &results, &err);
    PyEval_RestoreThread(thread);
    if (status != TW_OK)
        return raise_failure(name, &args, status, &err);

    bool raised = results.warning && PyErr_WarnEx(portability_warning, results.warning, level) < 0;
    PyObject *value = raised ? NULL : from_results(&results);
    tw_ttnn_results_release(&results);
    return value;
}

static PyObject *call(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name;
    PyObject *positional, *named;
    if (!PyArg_ParseTuple(args, "sO!O!", &name, &PyTuple_Type, &positional, &PyDict_Type, &named))
        return NULL;
    PyObject *kept = PyList_New(0);
    PyObject *value = kept ? call_keeping(name, positional, named, kept) : NULL;
    Py_XDECREF(kept);
    return value;
}

static void free_array(PyObject *capsule)
{
    PyMem_Free(PyCapsule_GetPointer(capsule, array_capsule));
}

static PyObject *make_array(PyObject *Py_UNUSED(module), PyObject *description)
{
    tw_array *array = PyMem_Malloc(sizeof *array);
    if (!array)
        return PyErr_NoMemory();
    PyObject *capsule =
        py_to_array(description, array) ? PyCapsule_New(array, array_capsule, free_array) : NULL;
    if (!capsule)
        PyMem_Free(array);
    return capsule;
}

static PyObject *set_package_folder(PyObject *Py_UNUSED(module), PyObject *folder)
{
    PyObject *text = PyObject_Str(folder);
    if (!text)
        return NULL;
    package_folder = text;
    Py_RETURN_NONE;
}

bool py_add_ttnn(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"ttnn_call", call, METH_VARARGS, NULL},
        {"ttnn_array", make_array, METH_O, NULL},
        {"ttnn_set_package_folder", set_package_folder, METH_O, NULL},
        {0},
    };
    file_attribute = PyUnicode_InternFromString("co_filename");
    caller_attribute = PyUnicode_InternFromString("f_back");
    spelling_attribute = PyUnicode_InternFromString("_spelling");
    if (!file_attribute || !caller_attribute || !spelling_attribute)
        return false;
    portability_warning = PyObject_GetAttrString(module, "PortabilityWarning");
    return portability_warning && PyModule_AddFunctions(module, functions) == 0 &&
           py_add_ttnn_handles(module) && py_add_ttnn_schemas(module);
}
