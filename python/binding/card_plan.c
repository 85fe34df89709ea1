/* A program's card plan as plain data. tilework/_card/plan.py gives it its meaning. */
#include "binding.h"

#include "graph/evaluate.h"
#include "program/card/steps.h"

/* NOLINTBEGIN(misc-no-recursion): the plan's own lists nest three deep at most. */
static PyObject *from_args(const tw_arg *args, size_t count);

/* What Python has no literal for is a tuple that starts with its kind. */
static PyObject *from_arg(const tw_arg *arg)
{
    switch (arg->kind) {
    case TW_ARG_BOOL:
        return PyBool_FromLong(arg->integer != 0);
    case TW_ARG_INT:
        return PyLong_FromLongLong(arg->integer);
    case TW_ARG_FLOAT:
        return PyFloat_FromDouble(arg->real);
    case TW_ARG_STRING:
        return PyUnicode_FromString(arg->string);
    case TW_ARG_LIST:
        return from_args(arg->list.items, arg->list.count);
    case TW_ARG_DTYPE:
        return Py_BuildValue("(ss)", "dtype", tw_dtype_name(arg->dtype));
    case TW_ARG_VALUE:
        return Py_BuildValue("(si)", "slot", arg->value);
    case TW_ARG_DEVICE:
        return Py_BuildValue("(s)", "device");
    case TW_ARG_ARRAY:
        return Py_BuildValue("(s)", "upload");
    default:
        return Py_NewRef(Py_None);
    }
}

/* A list of (name or None, argument). */
static PyObject *from_args(const tw_arg *args, size_t count)
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++)
        list = py_append(list, Py_BuildValue("(zN)", args[i].name, from_arg(&args[i])));
    return list;
}
/* NOLINTEND(misc-no-recursion) */

static PyObject *from_numbers(const int32_t *numbers, size_t count)
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++)
        list = py_append(list, PyLong_FromLong(numbers[i]));
    return list;
}

static PyObject *from_value(const tw_graph *graph, tw_value value)
{
    static const char *const kinds[] = {[TW_VALUE_RESULT] = "constant",
                                        [TW_VALUE_INPUT] = "input",
                                        [TW_VALUE_WEIGHT] = "constant",
                                        [TW_VALUE_STATE] = "state"};
    if (value == TW_NO_VALUE)
        return Py_NewRef(Py_None);
    const tw_value_info *info = &graph->values[value];
    /* A name from a file may not be UTF-8. */
    return Py_BuildValue("(isNN)", value, kinds[info->kind],
                         PyUnicode_FromFormat("%s", tw_graph_label(graph, value)),
                         py_from_type(&info->type));
}

static PyObject *from_values(const tw_graph *graph, const tw_value *values, size_t count)
{
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < count; i++)
        list = py_append(list, from_value(graph, values[i]));
    return list;
}

static PyObject *from_type(const tw_type *type)
{
    return type->dtype ? py_from_type(type) : Py_NewRef(Py_None);
}

static PyObject *from_call(const tw_card_plan *plan, tw_card_slot slot)
{
    const tw_planned_call *call = &plan->calls[slot];
    tw_type type = {call->spec.dtype, call->spec.shape};
    return Py_BuildValue(
        "(isNNNN(NNN)(Ni)zNN)", slot, call->op, from_args(call->args, call->arg_count),
        from_value(plan->graph, call->uploads), from_type(&type),
        from_type(&plan->graph->values[call->holds].type),
        call->result ? PyLong_FromLong(call->result - 1) : Py_NewRef(Py_None),
        PyBool_FromLong(call->is_setup), PyBool_FromLong(call->clears_programs),
        PyUnicode_FromFormat("%s", call->source.file ? call->source.file : ""), call->source.line,
        call->estimates ? call->estimates->name : NULL, from_numbers(call->reads, call->read_count),
        PyUnicode_FromFormat("%s", call->note ? call->note : ""));
}

static PyObject *card_plan(PyObject *Py_UNUSED(module), PyObject *args)
{
    tw_program *program;
    if (!PyArg_ParseTuple(args, "O&", py_to_program, &program))
        return NULL;
    const tw_card_plan *plan = tw_program_card_plan(program);
    const tw_graph *graph = plan->graph;
    PyObject *calls = PyList_New(0);
    for (size_t i = 0; calls && i < plan->order_count; i++)
        calls = py_append(calls, from_call(plan, plan->order[i]));
    if (!calls)
        return NULL;
    return Py_BuildValue("(NNNNi)", calls, from_values(graph, graph->inputs, graph->input_count),
                         from_values(graph, graph->updated, graph->updated_count),
                         from_numbers(plan->outputs, graph->output_count + graph->updated_count),
                         TW_PLAN_L1_SMALL_SIZE);
}

static PyObject *read_constant(PyObject *Py_UNUSED(module), PyObject *args)
{
    tw_program *program;
    tw_value value;
    tw_array result;
    if (!PyArg_ParseTuple(args, "O&iO&", py_to_program, &program, &value, py_to_array, &result))
        return NULL;
    tw_error err;
    PyThreadState *state = PyEval_SaveThread();
    tw_status status = tw_program_read_constant(program, value, &result, &err);
    PyEval_RestoreThread(state);
    return py_none_or_raise(status, &err);
}

bool py_add_card_plan(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"card_plan", card_plan, METH_VARARGS},
        {"read_constant", read_constant, METH_VARARGS},
        {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
