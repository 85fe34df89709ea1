/* Advances the positions of a decoder in place. */
#include "ops/formula.h"
#include "ttnn/operands.h"

static tw_status plus_one(tw_call *call)
{
    tw_tensor *input = tw_first_operand(call);
    const tw_spec *spec = &input->spec;
    TW_TRY(tw_need_operand_dtype(call, "input_tensor", TW_TAKES_INT32 | TW_TAKES_UINT32));
    TW_TRY(tw_need_operand_layout(call, "input_tensor", TW_ROW_MAJOR));
    TW_NEED(call, spec->shape.rank >= 1 && spec->shape.rank <= 4,
            "input_tensor must have 1 to 4 dimensions, but is %s",
            tw_shape_text(&spec->shape).text);
    TW_TRY(tw_need_sub_cores(call, 0));
    if (spec->memory.buffer != TW_DRAM && !tw_memory_is_sharded(&spec->memory))
        TW_TRY(tw_call_warn(call, "a card leaves an interleaved tensor in L1 unchanged; keep it in "
                                  "DRAM, or shard it"));

    /* A card reads uint32 as signed here. */
    const char *formula = tw_fields_flag(&call->args, "skip_negative_entries")
                              ? "x + (x >= 0 && x < 0x7FFFFFFF)"
                              : "x + 1";
    tw_elementwise_params params = {{.on_ints = true, .input_count = 1}, spec->dtype};
    TW_TRY(tw_formula_append(&params.expr, formula, &(tw_formula_scope){TW_NAMES({"x", 0})}, NULL,
                             call->err));
    tw_view view;
    TW_TRY(tw_call_output(call, "input_tensor", spec, &input));
    TW_TRY(tw_call_stream(call, 0, spec->dtype, input));
    TW_TRY(tw_call_view(call, input, &view));
    TW_TRY(tw_call_run(call, &tw_op_elementwise, &(tw_op_args){&params, &view, 1}, &view));
    return tw_call_return(call, input);
}

const tw_ttnn_op tw_plus_one_ops[] = {
    {"plus_one",
     "Tensor input_tensor, CoreRangeSet? sub_core_grids=None, bool skip_negative_entries=False",
     plus_one, .doc = "Adds 1 to each integer, in place."},
    {0},
};
