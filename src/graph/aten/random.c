/* Ops that draw random values. */
#include "graph/aten/aten.h"

static tw_value dropout(tw_builder *builder, aten_call *call)
{
    if (aten_int(call, "train", true) && aten_real(call, "p", 0) != 0)
        return tw_builder_fail(builder, TW_ERR_UNSUPPORTED,
                               "training is not implemented; call model.eval() before compiling");
    return aten_tensor(call, aten_has(call, "self") ? "self" : "input");
}

const aten_row tw_aten_random[] = {
    {"dropout", "input p train self", dropout},
    {"feature_dropout", "input p train self", dropout},
    {"alpha_dropout", "input p train self", dropout},
    {0},
};
