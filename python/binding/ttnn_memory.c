/* Shows Python a device's banks and the buffers in them. */
#include "ttnn.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "card/pages.h"
#include "device/mesh.h"

typedef long long number;

static tw_device *to_device(PyObject *object)
{
    tw_device *device = py_device_of(object);
    if (!device)
        PyErr_Format(PyExc_TypeError, "expected a device, not %R", (PyObject *)Py_TYPE(object));
    return device ? tw_device_first_chip(device) : NULL;
}

static PyObject *from_banks(const tw_banks *banks, int64_t largest_hole)
{
    return Py_BuildValue("(LLLLL)", (number)banks->count, (number)banks->range.address,
                         (number)banks->range.size, (number)banks->used, (number)largest_hole);
}

/* Making a Python object may run any code, so both functions copy first and then unlock. */

static PyObject *describe_banks(PyObject *Py_UNUSED(module), PyObject *object)
{
    tw_device *device = to_device(object);
    if (!device)
        return NULL;
    tw_banks banks[TW_BUFFER_TYPE_COUNT];
    int64_t holes[TW_BUFFER_TYPE_COUNT];
    tw_device_lock(device);
    for (int type = 0; type < TW_BUFFER_TYPE_COUNT; type++) {
        banks[type] = device->ledger.banks[type];
        holes[type] = tw_banks_largest_hole(&banks[type]);
    }
    tw_device_unlock(device);

    PyObject *list = PyList_New(0);
    for (int type = 0; list && type < TW_BUFFER_TYPE_COUNT; type++)
        list = py_append(list, Py_BuildValue("(sN)", tw_buffer_type_names[type],
                                             from_banks(&banks[type], holes[type])));
    return list;
}

static PyObject *from_pages(const tw_card *card, const tw_allocation *allocation)
{
    PyObject *list = PyList_New(0);
    int64_t count = tw_spec_pages(&allocation->spec).count;
    for (int64_t index = 0; list && index < count; index++) {
        tw_page page;
        if (tw_card_locate_page(card, &allocation->spec, index, &page))
            list = py_append(list, Py_BuildValue("(LLLL)", (number)page.core.x, (number)page.core.y,
                                                 (number)page.number, (number)page.offset));
    }
    return list;
}

static PyObject *from_allocation(const tw_card *card, const tw_allocation *allocation,
                                 bool with_pages)
{
    const tw_memory_config *memory = &allocation->spec.memory;
    tw_pages pages = tw_spec_pages(&allocation->spec);
    bool is_in_l1 = memory->buffer == TW_L1 || memory->buffer == TW_L1_SMALL;
    int64_t banks = is_in_l1 ? card->grid.x * card->grid.y : card->dram_banks;
    int64_t per_bank = tw_div_up(pages.count, pages.shard_count ? pages.shard_count : banks);
    return Py_BuildValue("(ssLLLLN)", tw_buffer_type_names[memory->buffer],
                         tw_memory_layout_names[memory->layout], (number)allocation->block.address,
                         (number)allocation->block.size, (number)pages.size, (number)per_bank,
                         with_pages && is_in_l1 ? from_pages(card, allocation) : PyList_New(0));
}

static PyObject *describe_buffers(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *object;
    int with_pages;
    tw_device *device =
        PyArg_ParseTuple(args, "Op", &object, &with_pages) ? to_device(object) : NULL;
    if (!device)
        return NULL;
    tw_device_lock(device);
    size_t count = 0;
    for (const tw_allocation *at = device->ledger.live; at; at = at->next)
        count++;
    tw_allocation *copies = calloc(count + 1, sizeof *copies);
    count = 0;
    for (const tw_allocation *at = device->ledger.live; copies && at; at = at->next)
        if (at->block.size > 0)
            copies[count++] = *at;
    tw_device_unlock(device);

    PyObject *list = copies ? PyList_New(0) : PyErr_NoMemory();
    while (list && count > 0)
        list = py_append(list, from_allocation(&device->ledger.card, &copies[--count], with_pages));
    free(copies);
    return list;
}

bool py_add_ttnn_memory(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"ttnn_banks", describe_banks, METH_O, NULL},
        {"ttnn_buffers", describe_buffers, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
