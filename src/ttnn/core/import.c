/* Ops that make a tensor from the caller's memory. */
#include <inttypes.h>

#include "ttnn/core/core.h"
#include "ttnn/mesh/dispatch.h"

/* What from_torch makes of a format when no dtype is given. */
static const tw_dtype default_dtypes[TW_DTYPE_COUNT] = {
    [TW_FLOAT32] = TW_FLOAT32, [TW_BFLOAT16] = TW_BFLOAT16, [TW_FLOAT16] = TW_BFLOAT16,
    [TW_INT64] = TW_UINT32,    [TW_INT32] = TW_INT32,       [TW_INT16] = TW_UINT16,
    [TW_UINT32] = TW_UINT32,   [TW_UINT16] = TW_UINT16,     [TW_UINT8] = TW_UINT8,
};

/* to_torch gives these as signed, so negative values come back unchanged. */
static const tw_dtype signed_twins[TW_DTYPE_COUNT] = {[TW_UINT32] = TW_INT32,
                                                      [TW_UINT16] = TW_INT16};

static tw_status fill_with_integers(tw_call *call, const tw_view *source, tw_tensor *tensor)
{
    tw_view target;
    TW_TRY(tw_call_view(call, tensor, &target));
    tw_copy_params params = {.dtype = target.dtype, .check_range = true};
    tw_op_args args = {&params, source, 1};
    tw_status status = tw_call_run(call, &tw_op_copy, &args, &target);
    if (status != TW_ERR_INVALID)
        return status;
    const tw_dtype_traits *traits = &tw_dtypes[target.dtype];
    target.dtype = params.dtype = signed_twins[target.dtype];
    if (target.dtype && tw_op_run(&tw_op_copy, &args, &target, NULL) == TW_OK)
        return TW_OK;
    return tw_refuse(call,
                     "a value does not fit %s, whose integers go from %" PRId64 " to %" PRId64,
                     traits->name, traits->min, traits->max);
}

static tw_status fill(tw_call *call, tw_view source, tw_tensor *tensor)
{
    if (tw_shape_count(&source.shape) == 0)
        return TW_OK;
    bool is_float = tw_dtype_is_float(tensor->spec.dtype);
    bool sets_padding = tensor->spec.layout == TW_TILED && tw_core_has_padding(tensor) &&
                        tw_fields_number(&call->args, "pad_value", 0) != 0;
    if (!is_float) {
        TW_TRY(fill_with_integers(call, &source, tensor));
        TW_TRY(tw_call_view(call, tensor, &source));
    }
    if (sets_padding)
        return tw_core_pad(call, &source, NULL, "pad_value", tensor);
    return is_float ? tw_call_copy(call, &source, tensor) : TW_OK;
}

static tw_status read_spec(tw_call *call, const tw_type *given, tw_spec *out_spec)
{
    if (!tw_fields_has(&call->args, "spec")) {
        *out_spec = (tw_spec){default_dtypes[given->dtype], given->shape};
        if (!out_spec->dtype && !tw_fields_has(&call->args, "dtype"))
            return tw_refuse(call, "a card has no %s format; say which to use with dtype=",
                             tw_dtype_name(given->dtype));
        return tw_core_read_format(call, &call->args, out_spec);
    }
    static const char *const replaced[] = {"dtype", "layout", "memory_config", "tile", NULL};
    for (const char *const *name = replaced; *name; name++)
        if (tw_fields_has(&call->args, *name))
            return tw_refuse(call, "%s must be None when spec is specified", *name);
    TW_TRY(tw_core_read_spec(call, "spec", out_spec));
    if (!tw_shape_equal(&out_spec->shape, &given->shape))
        return tw_refuse(call, "spec shape %s must be the same as tensor shape %s",
                         tw_shape_text(&out_spec->shape).text, tw_shape_text(&given->shape).text);
    return TW_OK;
}

static tw_status from_array(tw_call *call, const tw_array *array)
{
    /* An array with no memory stands for a weight that a plan knows only by its type. */
    if (array->data)
        TW_TRY(tw_array_check(array, call->err));
    else if (tw_shape_count(&array->type.shape) > 0)
        call->is_dry = true;

    tw_spec spec;
    tw_tensor *tensor;
    TW_TRY(read_spec(call, &array->type, &spec));
    TW_TRY(tw_core_check_shards(call, &spec));
    TW_TRY(tw_core_create(call, &spec, &tensor));
    TW_TRY(fill(call, tw_view_of_array(array), tensor));
    return tw_call_return(call, tensor);
}

static tw_status from_torch(tw_call *call)
{
    const tw_array *array = tw_fields_get(&call->args, "tensor")->array;
    TW_TRY(tw_type_check(&array->type, call->err));
    return from_array(call, array);
}

static tw_status from_torch_on_chip(tw_call *call)
{
    return call->mesh_call ? from_torch(call)
                           : tw_refuse(call, "mesh must be a mesh, not one chip");
}

static tw_status from_list(tw_call *call)
{
    const tw_array *flat = tw_fields_get(&call->args, "data")->array;
    tw_type type = flat->type;
    TW_TRY(tw_type_check(&type, call->err));
    TW_TRY(tw_fields_shape(&call->args, "shape", &type.shape, call->err));
    if (flat->type.shape.rank != 1 || flat->strides[0] != 1 ||
        flat->type.shape.dims[0] != tw_shape_count(&type.shape))
        return tw_refuse(call,
                         "Current buffer size is %" PRId64 " different from shape volume %" PRId64
                         "; give one flat list with a number for each element of %s",
                         tw_shape_count(&flat->type.shape), tw_shape_count(&type.shape),
                         tw_shape_text(&type.shape).text);
    tw_array array = tw_array_dense(flat->data, type);
    return from_array(call, &array);
}

#define OPTIONS                                                                                    \
    "Tile? tile=None, float? pad_value=None, Layout? layout=None, Device? device=None, "           \
    "MemoryConfig? memory_config=None"

const tw_ttnn_op tw_import_ops[] = {
    {"from_torch", "Array tensor, DataType? dtype=None, *, TensorSpec? spec=None, " OPTIONS,
     from_torch, .doc = "A copy of an array in a card's format."},
    {"from_torch",
     "Array tensor, DataType? dtype=None, *, Device mesh, Shape mesh_shape, MeshDim[] mesh_dims, "
     "TensorSpec? spec=None, " OPTIONS,
     from_torch_on_chip, .run_on_mesh = tw_mesh_import,
     .doc = "The same for each chip of a mesh. Each axis of mesh_shape splits a dimension of the "
            "array, or for None repeats it."},
    {"tensor.from_list", "Array data, int[] shape, DataType dtype, *, " OPTIONS, from_list,
     .doc = "A tensor of numbers that are given in row-major order."},
    {0},
};
