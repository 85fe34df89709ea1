/* Shows Python the tables from which it makes its callables and config classes. */
#include "ttnn.h"

#include <string.h>

#include "ttnn/registry.h"

static PyObject *from_default(const tw_arg *arg)
{
    if (arg->kind == TW_ARG_BOOL)
        return PyBool_FromLong(arg->integer != 0);
    if (arg->kind == TW_ARG_INT)
        return PyLong_FromLongLong(arg->integer);
    if (arg->kind == TW_ARG_FLOAT)
        return PyFloat_FromDouble(arg->real);
    return Py_BuildValue("z", arg->kind == TW_ARG_STRING ? arg->string : NULL);
}

static const tw_schema *find_schema(const char *name)
{
    for (size_t i = 0; tw_registry_config_at(i); i++)
        if (strcmp(tw_registry_config_at(i)->config->name, name) == 0)
            return tw_registry_config_at(i)->schema;
    const tw_registered_op *found = tw_registry_find(name);
    return found ? found->schema : NULL;
}

static PyObject *parameters(PyObject *Py_UNUSED(module), PyObject *name)
{
    const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
    const tw_schema *schema = text ? find_schema(text) : NULL;
    if (!schema)
        return text ? PyErr_Format(PyExc_KeyError, "no schema is named %U", name) : NULL;
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < schema->count; i++) {
        const tw_param *param = &schema->params[i];
        list = py_append(list, Py_BuildValue("(ssNNN)", param->name, param->type->name,
                                             PyBool_FromLong(i >= schema->positional_count),
                                             PyBool_FromLong(param->has_default),
                                             from_default(&param->default_value)));
    }
    return list;
}

static PyObject *op_names(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && tw_ttnn_op_name(i); i++)
        list = py_append(list, PyUnicode_FromString(tw_ttnn_op_name(i)));
    return list;
}

static PyObject *overloads(PyObject *Py_UNUSED(module), PyObject *name)
{
    const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
    PyObject *list = text ? PyList_New(0) : NULL;
    for (const tw_registered_op *row = list ? tw_registry_find(text) : NULL; list && row;
         row = row->overload)
        list = py_append(list, Py_BuildValue("(sz)", row->op->schema, row->op->doc));
    return list;
}

static PyObject *config_classes(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && tw_registry_config_at(i); i++) {
        const tw_config_class *config = tw_registry_config_at(i)->config;
        list = py_append(list, Py_BuildValue("(ssz)", config->name, config->schema, config->doc));
    }
    return list;
}

static PyObject *enum_classes(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && tw_registry_enum_at(i); i++) {
        const tw_enum_class *kind = tw_registry_enum_at(i);
        PyObject *members = PyList_New(0);
        for (const char *const *member = kind->members; members && *member; member++)
            members = py_append(members, PyUnicode_FromString(*member));
        list = py_append(list, Py_BuildValue("(sN)", kind->name, members));
    }
    return list;
}

bool py_add_ttnn_schemas(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"ttnn_parameters", parameters, METH_O, NULL},
        {"ttnn_ops", op_names, METH_NOARGS, NULL},
        {"ttnn_overloads", overloads, METH_O, NULL},
        {"ttnn_configs", config_classes, METH_NOARGS, NULL},
        {"ttnn_enums", enum_classes, METH_NOARGS, NULL},
        {0},
    };
    tw_error err;
    tw_status status = tw_registry_load(&err);
    if (status != TW_OK)
        return py_raise(status, &err, PyExc_RuntimeError) != NULL;
    return PyModule_AddFunctions(module, functions) == 0;
}
