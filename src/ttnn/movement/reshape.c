/* Programs free the source after a reshape, so it must be a view exactly where upstream's is. */
#include "ttnn/call.h"

static tw_status read_shape(tw_call *call, const tw_shape *old, tw_shape *out_shape)
{
    TW_TRY(tw_fields_ints(&call->args, "shape", out_shape, call->err));
    tw_text wanted = tw_shape_text(out_shape);
    int64_t *free_dim = NULL;
    for (int64_t axis = 0; axis < out_shape->rank && !free_dim; axis++)
        if (out_shape->dims[axis] == -1)
            free_dim = &out_shape->dims[axis];
    if (free_dim)
        *free_dim = 1;
    TW_TRY(tw_shape_check(out_shape, call->err));

    int64_t count = tw_shape_count(old), known = tw_shape_count(out_shape);
    if (free_dim && known > 0)
        *free_dim = count / known;
    if (tw_shape_count(out_shape) != count || (free_dim && known == 0))
        return tw_refuse(call,
                         "Attempting to reshape between two shapes with different volumes: "
                         "%s and %s",
                         tw_shape_text(old).text, wanted.text);
    return TW_OK;
}

static bool is_view(const tw_spec *from, const tw_spec *to)
{
    if (tw_shape_back(&from->shape, -1) != tw_shape_back(&to->shape, -1) ||
        tw_memory_is_sharded(&from->memory) != tw_memory_is_sharded(&to->memory) ||
        from->memory.buffer != to->memory.buffer)
        return false;
    int64_t before = tw_shape_back(&from->shape, -2), after = tw_shape_back(&to->shape, -2);
    int64_t unit = tw_spec_unit(from).height;
    return before == after || (before % unit == 0 && after % unit == 0);
}

static tw_status check_padded_shape(tw_call *call, const tw_spec *spec)
{
    tw_shape given, natural = tw_spec_padded_shape(spec);
    TW_TRY(tw_fields_shape(&call->args, "padded_shape", &given, call->err));
    if (!tw_shape_equal(&given, &natural))
        return tw_fail(call->err, TW_ERR_UNSUPPORTED,
                       "a padded_shape other than %s is not implemented in Tilework",
                       tw_shape_text(&natural).text);
    return TW_OK;
}

static tw_status reshape(tw_call *call)
{
    tw_tensor *input = tw_fields_tensor(&call->args, "input_tensor"), *result;
    tw_spec spec = input->spec;
    TW_TRY(read_shape(call, &input->spec.shape, &spec.shape));
    if (tw_fields_has(&call->args, "padded_shape"))
        TW_TRY(check_padded_shape(call, &spec));
    if (tw_shape_equal(&spec.shape, &input->spec.shape))
        return tw_call_return(call, input);

    if (call->device)
        tw_call_place(call, &input->spec, &spec);
    if (is_view(&input->spec, &spec)) {
        spec.memory = input->spec.memory;
        TW_TRY(tw_call_create_view(call, input, &spec, &result));
    } else {
        TW_TRY(tw_call_convert(call, input, &spec, &result));
    }
    return tw_call_return(call, result);
}

const tw_ttnn_op tw_reshape_ops[] = {
    {"reshape",
     "AnyTensor input_tensor, int[] shape, int[]? padded_shape=None, *, "
     "MemoryConfig? memory_config=None, Unsupported pad_value=None",
     reshape},
    {0},
};
