/* The class Recorder, which gives its tapes to Python as plain tuples. */
#include "ttnn.h"

#include <string.h>

#include "card/pages.h"
#include "device/recorder.h"

typedef long long number;

typedef struct recorder_object {
    PyObject_HEAD
    tw_recorder *recorder;
} recorder_object;

static tw_recorder *recorder_of(PyObject *self)
{
    return ((recorder_object *)self)->recorder;
}

/* Starting and stopping wait for the ops of other threads, which may be long. */
static PyObject *recorder_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                              PyObject *Py_UNUSED(names))
{
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    ((recorder_object *)self)->recorder = tw_recorder_start();
    PyEval_RestoreThread(state);
    if (recorder_of(self))
        return self;
    Py_DECREF(self);
    return PyErr_NoMemory();
}

static void recorder_dealloc(PyObject *self)
{
    tw_recorder_destroy(recorder_of(self));
    py_free_object(self);
}

static PyObject *recorder_stop(PyObject *self, PyObject *Py_UNUSED(none))
{
    PyThreadState *state = PyEval_SaveThread();
    tw_recorder_stop(recorder_of(self));
    PyEval_RestoreThread(state);
    Py_RETURN_NONE;
}

static PyObject *recorder_peaks(PyObject *self, PyObject *Py_UNUSED(none))
{
    int64_t dram, l1;
    tw_recorder_peaks(recorder_of(self), &dram, &l1);
    return Py_BuildValue("(LL)", (number)dram, (number)l1);
}

/* A message may have been cut within a character. */
static PyObject *from_text(const tw_tape *tape, tw_text_number text)
{
    const char *letters = tape->letters + text;
    return PyUnicode_DecodeUTF8(letters, (Py_ssize_t)strlen(letters), "replace");
}

typedef PyObject *item_maker(const tw_tape *tape, size_t index);

static PyObject *list_of(const tw_tape *tape, item_maker *make, size_t first, size_t count)
{
    PyObject *list = PyList_New(0);
    for (size_t i = first; list && i < first + count; i++)
        list = py_append(list, make(tape, i));
    return list;
}

static PyObject *from_range(const tw_tape *tape, size_t buffer)
{
    return Py_BuildValue("(s(LL))", tw_buffer_type_names[buffer],
                         (number)tape->ranges[buffer].address, (number)tape->ranges[buffer].size);
}

static PyObject *from_card(const tw_tape *tape)
{
    const tw_card *card = &tape->card;
    return Py_BuildValue("(ss(LL)LLLLNddN)", card->name, card->arch, (number)card->grid.x,
                         (number)card->grid.y, (number)card->dram_banks, (number)card->l1_base,
                         (number)card->l1_size, (number)card->dram_alignment,
                         PyBool_FromLong(card->l1_size != TW_UNLIMITED), card->clock_ghz,
                         card->dram_gb_per_second,
                         list_of(tape, from_range, 0, TW_BUFFER_TYPE_COUNT));
}

static PyObject *from_core_pages(const tw_card *card, const tw_taped_spec *taped)
{
    tw_buffer_type buffer = taped->spec.memory.buffer;
    PyObject *list = PyList_New(0);
    if (taped->block_size == 0 || (buffer != TW_L1 && buffer != TW_L1_SMALL))
        return list;
    int64_t pages[TW_MAX_GRID * TW_MAX_GRID];
    tw_card_count_pages(card, &taped->spec, pages);
    for (int64_t core = 0; list && core < card->grid.x * card->grid.y; core++)
        list = py_append(list, PyLong_FromLongLong(pages[core]));
    return list;
}

static PyObject *from_spec(const tw_tape *tape, size_t index)
{
    const tw_taped_spec *taped = &tape->specs[index];
    const tw_spec *spec = &taped->spec;
    const tw_memory_config *memory = &spec->memory;
    tw_shape padded = tw_spec_padded_shape(spec);
    double value_bytes = (double)tw_shape_count(&spec->shape) *
                         (double)tw_full_tile_bytes(spec->dtype) / (TW_TILE_SIZE * TW_TILE_SIZE);
    bool has_pages = taped->block_size > 0; /* on the host a shard spec may be missing */
    tw_pages pages = has_pages ? tw_spec_pages(spec) : (tw_pages){0};
    return Py_BuildValue(
        "(sNNsssN(LL)NLLLLLLN)", tw_dtype_name(spec->dtype), py_from_shape(&spec->shape),
        py_from_shape(&padded), tw_layout_names[spec->layout], tw_buffer_type_names[memory->buffer],
        tw_memory_layout_names[memory->layout], py_from_cores(memory->cores),
        (number)memory->shard_height, (number)memory->shard_width,
        PyBool_FromLong(memory->column_major), (number)value_bytes, (number)taped->stored_bytes,
        (number)taped->block_size, (number)pages.size, (number)pages.count,
        (number)pages.shard_count, from_core_pages(&tape->card, taped));
}

static PyObject *from_argument(const tw_tape *tape, size_t index)
{
    tw_taped_argument argument = tape->arguments[index];
    return Py_BuildValue("(NN)", from_text(tape, argument.name), from_text(tape, argument.value));
}

static PyObject *from_site(const tw_tape *tape, size_t index)
{
    const tw_site *site = &tape->sites[index];
    return Py_BuildValue("(NNiN)", from_text(tape, site->op), from_text(tape, site->file),
                         site->line,
                         list_of(tape, from_argument, site->first_argument, site->argument_count));
}

static PyObject *from_program(const tw_tape *tape, size_t index)
{
    const tw_taped_program *program = &tape->programs[index];
    return Py_BuildValue("(NN)", py_from_cores(program->cores), from_text(tape, program->parts));
}

static PyObject *from_op(const tw_tape *tape, size_t index)
{
    const tw_taped_op *op = &tape->ops[index];
    return Py_BuildValue("(IKKNNNddLLLLLdiL)", op->site, (unsigned long long)op->first_mark,
                         (unsigned long long)op->end_mark, from_text(tape, op->stands_for),
                         from_text(tape, op->failure), from_text(tape, op->warning), op->start,
                         op->seconds, (number)op->dram_peak * tape->card.dram_banks,
                         (number)op->l1_peak, (number)op->dram_traffic, (number)op->uploaded,
                         (number)op->downloaded, op->flops, op->phases, (number)op->received);
}

/* The marks go as they are, for the struct format "IIq". */
static PyObject *from_tape(const tw_tape *tape)
{
    _Static_assert(sizeof(tw_mark) == 16, "Python unpacks marks");
    return Py_BuildValue(
        "(NNLLNNNNN)", from_card(tape), from_text(tape, tape->model),
        (number)tape->dram_peak * tape->card.dram_banks, (number)tape->l1_peak,
        list_of(tape, from_spec, 0, tape->spec_count),
        list_of(tape, from_site, 0, tape->site_count),
        list_of(tape, from_program, 0, tape->program_count),
        list_of(tape, from_op, 0, tape->op_count),
        PyBytes_FromStringAndSize((const char *)tape->marks,
                                  (Py_ssize_t)(tape->mark_count * sizeof(tw_mark))));
}

static tw_recorder *stopped_recorder(PyObject *self)
{
    tw_recorder *recorder = recorder_of(self);
    tw_recorder_stop(recorder);
    if (!recorder->is_broken)
        return recorder;
    PyErr_SetString(PyExc_MemoryError, "the host ran out of memory for the recording");
    return NULL;
}

/* Calls of one compiled model have the same key. */
static PyObject *recorder_recordings(PyObject *self, PyObject *Py_UNUSED(none))
{
    const tw_recorder *recorder = stopped_recorder(self);
    PyObject *list = recorder ? PyList_New(0) : NULL;
    for (size_t i = 0; list && i < recorder->recording_count; i++) {
        tw_recording recording = recorder->recordings[i];
        list = py_append(
            list, Py_BuildValue("(Nd)", PyLong_FromVoidPtr(recording.tape), recording.called_at));
    }
    return list;
}

static PyObject *recorder_tape(PyObject *self, PyObject *position)
{
    size_t index = PyLong_AsSize_t(position);
    const tw_recorder *recorder = PyErr_Occurred() ? NULL : stopped_recorder(self);
    if (!recorder)
        return NULL;
    if (index >= recorder->recording_count)
        return PyErr_Format(PyExc_IndexError, "there is no recording %zu", index);
    return from_tape(recorder->recordings[index].tape);
}

bool py_add_recorder(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"stop", recorder_stop, METH_NOARGS},
        {"peaks", recorder_peaks, METH_NOARGS},
        {"recordings", recorder_recordings, METH_NOARGS},
        {"tape", recorder_tape, METH_O},
        {0},
    };
    PyType_Slot slots[] = {{Py_tp_new, recorder_new},
                           {Py_tp_dealloc, recorder_dealloc},
                           {Py_tp_methods, methods},
                           {0}};
    return py_add_type(module, &(PyType_Spec){"tilework._C.Recorder", sizeof(recorder_object),
                                              .slots = slots}) != NULL;
}
