#include "program/file/listing.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "tensor/dtype.h"

bool tw_listing_add_tensor(tw_listing *listing, tw_listed_tensor tensor)
{
    if (!tw_reserve((void *)&listing->tensors, &listing->tensor_capacity, listing->tensor_count + 1,
                    sizeof tensor))
        return false;
    listing->tensors[listing->tensor_count++] = tensor;
    return true;
}

const char **tw_listed_option(tw_compile_options *options, size_t index, const char **out_name)
{
    const struct {
        const char *name, **value;
    } kept[] = {
        {"math_fidelity", &options->math_fidelity},
        {"data_format", &options->data_format},
    };
    if (index >= TW_COUNT_OF(kept))
        return NULL;
    *out_name = kept[index].name;
    return kept[index].value;
}

size_t tw_listed_bytes(const tw_listed_tensor *tensor)
{
    return (size_t)(tw_shape_count(&tensor->type.shape) * tw_dtype_size(tensor->type.dtype));
}

void tw_listing_free(tw_listing *listing)
{
    free(listing->bytes);
    free(listing->tensors);
    *listing = (tw_listing){0};
}
