#include "graph/weights.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/lock.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "ops/primitives.h"

/* Cache lines looked at in a large weight. A model has hundreds, and looks on every call. */
#define SAMPLE_LINES ((size_t)4)

tw_status tw_weights_create(tw_weights **out_weights, tw_error *err)
{
    tw_weights *weights = calloc(1, sizeof *weights);
    *out_weights = NULL;
    if (!weights || pthread_mutex_init(&weights->lock, NULL) != 0) {
        free(weights);
        return tw_fail_no_memory(err);
    }
    weights->references = 1;
    weights->latest = TW_STAMP_OF_NO_WEIGHT;
    *out_weights = weights;
    return TW_OK;
}

tw_weights *tw_weights_retain(tw_weights *weights)
{
    weights->references++;
    return weights;
}

void tw_weights_release(tw_weights *weights)
{
    if (!weights || --weights->references > 0)
        return;
    for (size_t i = 0; i < weights->slot_count; i++)
        tw_pages_free(weights->slots[i].dense, weights->slots[i].dense_bytes);
    free(weights->slots);
    free(weights->derived);
    tw_table_free(&weights->slot_numbers);
    tw_table_free(&weights->derived_numbers);
    pthread_mutex_destroy(&weights->lock);
    free(weights);
}

static size_t span_of(const tw_array *array)
{
    int64_t last = 0;
    for (int64_t i = 0; i < array->type.shape.rank; i++)
        last += (array->type.shape.dims[i] - 1) * array->strides[i];
    return (size_t)((last + 1) * tw_dtype_size(array->type.dtype));
}

static const char *sampled_line(const tw_slot *slot, size_t line)
{
    return (const char *)slot->array.data +
           (slot->span - TW_CACHE_LINE) * line / (SAMPLE_LINES - 1);
}

/* One sum for each word of a line, so that the multiplications overlap. */
typedef struct line_sums {
    uint64_t words[TW_CACHE_LINE / sizeof(uint64_t)];
} line_sums;

static inline void add_line(line_sums *sums, const char *bytes, size_t size)
{
    line_sums line = {0};
    memcpy(&line, bytes, size);
    for (size_t i = 0; i < TW_COUNT_OF(line.words); i++)
        sums->words[i] = tw_mix(sums->words[i], line.words[i]);
}

static uint64_t sample_of(const tw_slot *slot)
{
    line_sums sums = {0};
    const char *data = slot->array.data;
    if (slot->span > TW_WEIGHT_BYTES_COMPARED_WHOLE) {
        for (size_t line = 0; line < SAMPLE_LINES; line++)
            add_line(&sums, sampled_line(slot, line), TW_CACHE_LINE);
    } else {
        size_t rest = slot->span % TW_CACHE_LINE;
        for (size_t at = 0; at < slot->span - rest; at += TW_CACHE_LINE)
            add_line(&sums, data + at, TW_CACHE_LINE);
        if (rest)
            add_line(&sums, data + slot->span - rest, rest);
    }
    uint64_t sum = 0;
    for (size_t i = 0; i < TW_COUNT_OF(sums.words); i++)
        sum = tw_mix(sum, sums.words[i]);
    return sum;
}

static void renew(tw_weights *weights, tw_slot *slot)
{
    tw_pages_free(slot->dense, slot->dense_bytes);
    slot->dense = NULL;
    slot->sample = sample_of(slot);
    slot->stamp = ++weights->latest;
}

static tw_status bind_locked(tw_weights *weights, const char *name, const tw_array *array,
                             tw_error *err)
{
    tw_digest key = tw_digest_of_text(name);
    size_t number = tw_table_find(&weights->slot_numbers, key);
    if (!number) {
        number = weights->slot_count + 1;
        if (!tw_reserve((void *)&weights->slots, &weights->slot_capacity, number,
                        sizeof(tw_slot)) ||
            !tw_table_put(&weights->slot_numbers, key, number))
            return tw_fail_no_memory(err);
        weights->slots[weights->slot_count++] = (tw_slot){0};
    }
    tw_slot *slot = &weights->slots[number - 1];
    slot->array = *array;
    slot->span = tw_shape_count(&array->type.shape) ? span_of(array) : 0;
    renew(weights, slot);
    return TW_OK;
}

tw_status tw_weights_bind(tw_weights *weights, const char *name, const tw_array *array,
                          tw_error *err)
{
    if (!name)
        return tw_fail(err, TW_ERR_INVALID, "a weight needs a name");
    if (tw_array_check(array, err) != TW_OK) {
        tw_error_prepend(err, "weight '%s': ", name);
        return TW_ERR_INVALID;
    }
    tw_lock(&weights->lock);
    tw_status status = bind_locked(weights, name, array, err);
    tw_unlock(&weights->lock);
    return status;
}

void tw_weights_notice_changes(tw_weights *weights)
{
    tw_lock(&weights->lock);
    for (size_t i = 0; i < weights->slot_count; i++) {
        /* Nearly every sample misses the cache; ask for those of a later weight meanwhile. */
        const tw_slot *later = &weights->slots[(i + 3) % weights->slot_count];
        for (size_t line = 0; line < SAMPLE_LINES && later->span >= TW_CACHE_LINE; line++)
            __builtin_prefetch(sampled_line(later, line));
        if (sample_of(&weights->slots[i]) != weights->slots[i].sample)
            renew(weights, &weights->slots[i]);
    }
    tw_unlock(&weights->lock);
}

uint64_t tw_weights_packed_bytes(tw_weights *weights)
{
    uint64_t bytes = 0;
    tw_lock(&weights->lock);
    for (size_t i = 0; i < weights->slot_count; i++)
        bytes += weights->slots[i].dense ? weights->slots[i].dense_bytes : 0;
    for (size_t i = 0; i < weights->derived_count; i++)
        bytes += weights->derived[i].data ? weights->derived[i].bytes : 0;
    tw_unlock(&weights->lock);
    return bytes;
}

static tw_status make_dense(tw_slot *slot, tw_error *err)
{
    const tw_type *type = &slot->array.type;
    slot->dense_bytes = (size_t)(tw_shape_count(&type->shape) * tw_dtype_size(type->dtype));
    tw_view from = tw_view_of_array(&slot->array),
            to = tw_view_dense(tw_pages_alloc(slot->dense_bytes), *type);
    if (!to.data)
        return tw_fail_no_memory(err);
    tw_status status =
        tw_op_run(&tw_op_copy, &(tw_op_args){&(tw_copy_params){type->dtype}, &from, 1}, &to, err);
    if (status == TW_OK)
        slot->dense = to.data;
    else
        tw_pages_free(to.data, slot->dense_bytes);
    return status;
}

tw_status tw_weights_find_state(tw_weights *weights, const char *name, const tw_type *type,
                                size_t *number, tw_error *err)
{
    if (!*number)
        *number = tw_table_find(&weights->slot_numbers, tw_digest_of_text(name));
    if (!*number)
        return tw_fail(err, TW_ERR_INVALID, "weight '%s' has no values; bind it first", name);
    const tw_slot *slot = &weights->slots[*number - 1];
    if (!tw_type_equal(&slot->array.type, type))
        return tw_fail(err, TW_ERR_INVALID,
                       "weight '%s' is now %s, but was compiled as %s; compile again", name,
                       tw_type_text(&slot->array.type).text, tw_type_text(type).text);
    return TW_OK;
}

void tw_weights_state_changed(tw_weights *weights, size_t number)
{
    tw_slot *slot = &weights->slots[number - 1];
    if (slot->is_folded)
        renew(weights, slot);
    else /* so that it is not taken for a change, which has every program check its constants */
        slot->sample = sample_of(slot);
}

tw_status tw_weights_find(tw_weights *weights, const char *name, const tw_type *type,
                          void **out_data, tw_stamp *out_stamp, tw_error *err)
{
    size_t number = 0;
    TW_TRY(tw_weights_find_state(weights, name, type, &number, err));
    tw_slot *slot = &weights->slots[number - 1];
    slot->is_folded = true;
    tw_view view = tw_view_of_array(&slot->array);
    if (!slot->dense && !tw_view_is_dense(&view))
        TW_TRY(make_dense(slot, err));
    *out_data = slot->dense ? slot->dense : slot->array.data;
    *out_stamp = slot->stamp;
    return TW_OK;
}

tw_status tw_weights_use(tw_weights *weights, tw_digest recipe, size_t bytes, size_t *out_index,
                         tw_error *err)
{
    size_t number = tw_table_find(&weights->derived_numbers, recipe);
    if (!number) {
        number = weights->derived_count + 1;
        if (!tw_reserve((void *)&weights->derived, &weights->derived_capacity, number,
                        sizeof(tw_derived)) ||
            !tw_table_put(&weights->derived_numbers, recipe, number))
            return tw_fail_no_memory(err);
        weights->derived[weights->derived_count++] = (tw_derived){.bytes = bytes};
    }
    *out_index = number - 1;
    weights->derived[*out_index].users++;
    return TW_OK;
}

void tw_weights_stop_using(tw_weights *weights, size_t index)
{
    tw_derived *derived = &weights->derived[index];
    if (--derived->users > 0)
        return;
    tw_pages_free(derived->data, derived->bytes);
    *derived = (tw_derived){.bytes = derived->bytes};
}
