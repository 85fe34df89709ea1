#include "device/print.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/numbers.h"
#include "device/mesh.h"
#include "tensor/block.h"

static const char opening[] = "ttnn.Tensor(";

typedef struct printer {
    FILE *stream;
    tw_view view;
    tw_print_options options;
} printer;

static bool spans_many_digits(const tw_view *view)
{
    int64_t rank = view->shape.rank, width = tw_shape_back(&view->shape, -1);
    int64_t rows = width ? tw_shape_count(&view->shape) / width : 0;
    float least = INFINITY, most = 0, buffer[TW_BLOCK_VALUES];
    for (int64_t row = 0; row < rows; row++) {
        int64_t at = tw_view_locate(view, tw_max(rank - 1, 0), row);
        for (int64_t done = 0; done < width; done += TW_BLOCK_VALUES) {
            tw_block block = {at + done, 1, 0, tw_min(TW_BLOCK_VALUES, width - done), 1};
            const float *values = tw_block_read(view, &block, TW_FLOATS, buffer);
            for (int64_t i = 0; i < block.columns; i++) {
                float size = fabsf(values[i]);
                least = size > 0 && size < least ? size : least;
                most = size < INFINITY && size > most ? size : most;
            }
        }
    }
    return most > 0 && ((double)most / least > 1e3 || most > 1e8 || least < 1e-4);
}

static void print_value(const printer *out, int64_t at)
{
    tw_block block = {at, 1, 0, 1, 1};
    int precision = out->options.precision;
    if (tw_dtype_is_float(out->view.dtype)) {
        float buffer;
        double value = *(const float *)tw_block_read(&out->view, &block, TW_FLOATS, &buffer);
        if (out->options.scientific)
            (void)fprintf(out->stream, "%*.*e", precision + 7, precision, value);
        else
            (void)fprintf(out->stream, "%*.*f", precision + 3, precision, value);
    } else {
        int64_t buffer;
        (void)fprintf(out->stream, "%5" PRId64,
                      *(const int64_t *)tw_block_read(&out->view, &block, TW_INTS, &buffer));
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): one level for each axis. */
static void print_axis(const printer *out, int64_t axis, int64_t at)
{
    int64_t below = out->view.shape.rank - 1 - axis, edge = out->options.edge_items;
    if (below < 0) {
        print_value(out, at);
        return;
    }
    const char *gap = below == 0 ? " " : below == 1 ? "\n" : "\n\n";
    int indent = below == 0 ? 0 : (int)sizeof opening + (int)axis;
    int64_t size = out->view.shape.dims[axis];
    (void)fputc('[', out->stream);
    for (int64_t i = 0; i < size; i++) {
        if (i > 0)
            (void)fprintf(out->stream, ",%s%*s", gap, indent, "");
        if (i == edge && size > 2 * edge) {
            (void)fprintf(out->stream, "%s...,%s%*s", below == 0 ? " " : "", gap, indent, "");
            i = size - edge;
        }
        print_axis(out, axis + 1, at + i * out->view.strides[axis]);
    }
    (void)fputc(']', out->stream);
}

static tw_status print_values(printer *out, tw_tensor *tensor, tw_error *err)
{
    const char *instead = NULL;
    if (!tw_tensor_is_allocated(tensor))
        instead = "<buffer is not allocated>";
    else if (tensor->buffer->is_dry)
        instead = "<no values in a dry run>";
    else if (out->options.edge_items == 0)
        instead = "...";
    if (instead) {
        (void)fputs(instead, out->stream);
        return TW_OK;
    }
    TW_TRY(tw_tensor_values(tensor, &out->view, err));
    if (out->options.scientific < 0)
        out->options.scientific =
            tw_dtype_is_float(out->view.dtype) && spans_many_digits(&out->view);
    print_axis(out, 0, out->view.offset);
    return TW_OK;
}

tw_status tw_tensor_print(tw_tensor *tensor, const tw_print_options *options, char **out_text,
                          tw_error *err)
{
    size_t length;
    printer out = {.stream = open_memstream(out_text, &length), .options = *options};
    if (!out.stream)
        return tw_fail_no_memory(err);
    (void)fputs(opening, out.stream);
    tw_device_lock(tw_tensor_device(tensor));
    tw_tensor *shown = tensor;
    tw_status status = tensor->parts ? tw_tensor_only_part(tensor, &shown, err) : TW_OK;
    if (status == TW_OK)
        status = print_values(&out, shown, err);
    tw_device_unlock(tw_tensor_device(tensor));

    const tw_spec *spec = &tensor->spec;
    (void)fprintf(out.stream,
                  ", shape=Shape(%s), dtype=DataType::", tw_shape_text(&spec->shape).text);
    for (const char *letter = tw_dtype_name(spec->dtype); *letter; letter++)
        (void)fputc(toupper((unsigned char)*letter), out.stream);
    (void)fprintf(out.stream, ", layout=Layout::%s)", tw_layout_names[spec->layout]);
    bool is_cut = ferror(out.stream) != 0;
    if ((fclose(out.stream) != 0 || is_cut) && status == TW_OK)
        status = tw_fail_no_memory(err);
    if (status != TW_OK)
        free(*out_text);
    return status;
}
