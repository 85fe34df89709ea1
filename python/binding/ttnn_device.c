/* The base class of ttnn.Device. */
#include "ttnn.h"

#include "base/error.h"
#include "base/mpi.h"
#include "base/ranks.h"
#include "device/mesh.h"
#include "device/trace.h"

typedef struct device_object {
    PyObject_HEAD
    tw_device *device;
} device_object;

static PyTypeObject *device_type;

static tw_device *device_of(PyObject *self)
{
    return ((device_object *)self)->device;
}

tw_device *py_device_of(PyObject *object)
{
    return PyObject_TypeCheck(object, device_type) ? device_of(object) : NULL;
}

static PyObject *wrap(PyTypeObject *type, tw_device *device)
{
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self)
        ((device_object *)self)->device = device;
    else
        tw_device_release(device);
    return self;
}

/* A shape makes it a mesh. Opening one may wait for other ranks. */
static PyObject *device_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    long long l1_small_size, trace_region_size, worker_l1_size;
    int dispatch, queue_count;
    const char *card = NULL;
    PyObject *mesh_shape = NULL;
    int has_fabric = 0;
    tw_shape shape;
    if (!PyArg_ParseTuple(args, "LLLii|zOp", &l1_small_size, &trace_region_size, &worker_l1_size,
                          &dispatch, &queue_count, &card, &mesh_shape, &has_fabric) ||
        (mesh_shape && !py_to_shape(mesh_shape, &shape)))
        return NULL;
    tw_device_options options = {card,           l1_small_size,         trace_region_size,
                                 worker_l1_size, (tw_dispatch)dispatch, queue_count};
    tw_device *device;
    tw_error err;
    PyThreadState *thread = PyEval_SaveThread();
    tw_status status = mesh_shape ? tw_mesh_open(&options, &shape, has_fabric, &device, &err)
                                  : tw_device_open(&options, &device, &err);
    PyEval_RestoreThread(thread);
    if (status != TW_OK)
        return py_raise(status, &err, mesh_shape ? PyExc_RuntimeError : PyExc_ValueError);
    return wrap(type, device);
}

static PyObject *device_submesh(PyObject *self, PyObject *args)
{
    PyObject *given[2];
    tw_shape shape, offset;
    if (!PyArg_ParseTuple(args, "OO", &given[0], &given[1]) || !py_to_shape(given[0], &shape) ||
        !py_to_shape(given[1], &offset))
        return NULL;
    tw_device *submesh;
    tw_error err;
    tw_status status = tw_mesh_open_submesh(device_of(self), &shape, &offset, &submesh, &err);
    return status == TW_OK ? wrap(Py_TYPE(self), submesh)
                           : py_raise(status, &err, PyExc_RuntimeError);
}

static PyObject *none_or_raise(tw_status status, const tw_error *err)
{
    return status == TW_OK ? Py_NewRef(Py_None) : py_raise(status, err, PyExc_RuntimeError);
}

static PyObject *device_reshape(PyObject *self, PyObject *given)
{
    tw_shape shape;
    tw_error err;
    if (!py_to_shape(given, &shape))
        return NULL;
    return none_or_raise(tw_mesh_reshape(device_of(self), &shape, &err), &err);
}

static PyObject *device_ranks(PyObject *self, PyObject *Py_UNUSED(args))
{
    PyObject *list = PyList_New(0);
    for (int chip = 0; list && tw_mesh_rank_of(device_of(self), chip) >= 0; chip++)
        list = py_append(list, PyLong_FromLong(tw_mesh_rank_of(device_of(self), chip)));
    return list;
}

static PyObject *device_is_mesh(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyBool_FromLong(device_of(self)->mesh != NULL);
}

static PyObject *launched_ranks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return PyLong_FromLong(tw_mpi_launched_ranks());
}

static PyObject *wait_for_ranks(tw_status (*step)(tw_error *err))
{
    tw_error err;
    PyThreadState *thread = PyEval_SaveThread();
    tw_status status = step(&err);
    PyEval_RestoreThread(thread);
    if (status != TW_OK)
        return py_raise(status, &err, PyExc_RuntimeError);
    return Py_BuildValue("(ii)", tw_rank(), tw_rank_count());
}

static tw_status meet_at_barrier(tw_error *err)
{
    TW_TRY(tw_ranks_join(err));
    tw_ranks_begin_call();
    return tw_ranks_meet(tw_digest_of_text("a barrier"), "a barrier", NULL, 0, err);
}

static PyObject *join_ranks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return wait_for_ranks(tw_ranks_join);
}

static PyObject *leave_ranks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return wait_for_ranks(tw_ranks_leave);
}

static PyObject *barrier(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return wait_for_ranks(meet_at_barrier);
}

static PyObject *traffic(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    tw_traffic sent = tw_ranks_traffic();
    return Py_BuildValue("(LLL)", (long long)sent.meetings, (long long)sent.messages_sent,
                         (long long)sent.bytes_sent);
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

static PyObject *device_program_count(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromSize_t(tw_device_program_count(device_of(self)));
}

static PyObject *device_clear_programs(PyObject *self, PyObject *Py_UNUSED(args))
{
    tw_device_clear_programs(device_of(self));
    Py_RETURN_NONE;
}

static PyObject *device_keep_programs(PyObject *self, PyObject *flag)
{
    tw_device_keep_programs(device_of(self), Py_IsTrue(flag));
    Py_RETURN_NONE;
}

static PyObject *device_allow_new_programs(PyObject *self, PyObject *flag)
{
    tw_device_allow_new_programs(device_of(self), Py_IsTrue(flag));
    Py_RETURN_NONE;
}

static PyObject *describe_card(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    const tw_card *card;
    tw_error err;
    tw_status status = tw_card_find(NULL, &card, &err);
    if (status != TW_OK)
        return py_raise(status, &err, PyExc_ValueError);
    return Py_BuildValue("{sssssisisL}", "name", card->name, "arch", card->arch, "chips",
                         card->chips, "pcie_chips", card->pcie_chips, "max_worker_l1_size",
                         (long long)(card->l1_size - card->l1_lowest_base));
}

static PyObject *size_or_none(int64_t bank_size, int64_t banks)
{
    return bank_size == TW_UNLIMITED ? Py_NewRef(Py_None) : PyLong_FromLongLong(bank_size * banks);
}

static PyObject *list_cards(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    PyObject *list = PyList_New(0);
    const tw_card *card;
    for (size_t i = 0; list && (card = tw_card_at(i)) != NULL; i++)
        list = py_append(
            list, Py_BuildValue("{sssssis(ii)sNsN}", "name", card->name, "architecture", card->arch,
                                "chips", card->chips, "grid", (int)card->grid.x, (int)card->grid.y,
                                "l1_bytes", size_or_none(card->l1_size, 1), "dram_bytes",
                                size_or_none(card->dram_bank_size, card->dram_banks)));
    return list;
}

static PyObject *default_queue(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return PyLong_FromLongLong(tw_default_queue());
}

static PyObject *set_default_queue(PyObject *Py_UNUSED(module), PyObject *number)
{
    long long queue = PyLong_AsLongLong(number);
    if (queue == -1 && PyErr_Occurred())
        return NULL;
    tw_set_default_queue(queue);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"_close", device_close, METH_NOARGS, NULL},
    {"_submesh", device_submesh, METH_VARARGS, NULL},
    {"_reshape", device_reshape, METH_O, NULL},
    {"_ranks", device_ranks, METH_NOARGS, NULL},
    {"_is_mesh", device_is_mesh, METH_NOARGS, NULL},
    {"_key", device_key, METH_NOARGS, NULL},
    {"_info", device_info, METH_NOARGS, NULL},
    {"_set_dry_run", device_set_dry_run, METH_O, NULL},
    {"_program_count", device_program_count, METH_NOARGS, NULL},
    {"_clear_programs", device_clear_programs, METH_NOARGS, NULL},
    {"_keep_programs", device_keep_programs, METH_O, NULL},
    {"_allow_new_programs", device_allow_new_programs, METH_O, NULL},
    {0},
};

static PyMethodDef functions[] = {
    {"ttnn_card", describe_card, METH_NOARGS, NULL},
    {"ttnn_default_queue", default_queue, METH_NOARGS, NULL},
    {"ttnn_set_default_queue", set_default_queue, METH_O, NULL},
    {"ranks_launched", launched_ranks, METH_NOARGS, NULL},
    {"ranks_join", join_ranks, METH_NOARGS, NULL},
    {"ranks_leave", leave_ranks, METH_NOARGS, NULL},
    {"ranks_barrier", barrier, METH_NOARGS, NULL},
    {"ranks_traffic", traffic, METH_NOARGS, NULL},
    {"cards", list_cards, METH_NOARGS, NULL},
    {0},
};

bool py_add_ttnn_device(PyObject *module)
{
    static PyType_Slot slots[] = {{Py_tp_new, (void *)device_new},
                                  {Py_tp_dealloc, (void *)device_dealloc},
                                  {Py_tp_methods, methods},
                                  {0}};
    static PyType_Spec spec = {"tilework._C.DeviceHandle", sizeof(device_object), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    device_type = py_add_type(module, &spec);
    return device_type && PyModule_AddFunctions(module, functions) == 0 &&
           py_add_ttnn_memory(module);
}
