/* Arguments of ops that are called by name: ATen ops on a graph, and TT-NN ops on a device. */
#ifndef TILEWORK_ARGS_H
#define TILEWORK_ARGS_H

#include "tilework/types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A tensor in a graph. */
typedef int32_t tw_value;
#define TW_NO_VALUE ((tw_value)0)

typedef struct tw_tensor tw_tensor;
typedef struct tw_device tw_device;

typedef enum tw_arg_kind {
    TW_ARG_NONE = 0,
    TW_ARG_BOOL,
    TW_ARG_INT,
    TW_ARG_FLOAT,
    TW_ARG_STRING,
    TW_ARG_DTYPE,
    TW_ARG_VALUE,
    TW_ARG_TENSOR,
    TW_ARG_LIST,
    TW_ARG_DEVICE,
    TW_ARG_ARRAY,
} tw_arg_kind;

/* Borrows whatever it points to for the length of one call. */
typedef struct tw_arg {
    tw_arg_kind kind;
    const char *name; /* NULL when given by position */
    union {
        int64_t integer; /* TW_ARG_BOOL too */
        double real;
        const char *string;
        tw_dtype dtype;
        tw_value value;
        tw_tensor *tensor;
        tw_device *device;
        const tw_array *array;
        struct {
            const struct tw_arg *items;
            size_t count;
        } list;
    };
} tw_arg;

#define TW_NONE ((tw_arg){.kind = TW_ARG_NONE})
#define TW_FLAG(x) ((tw_arg){.kind = TW_ARG_BOOL, .integer = (x)})
#define TW_INT(x) ((tw_arg){.kind = TW_ARG_INT, .integer = (x)})
#define TW_FLOAT(x) ((tw_arg){.kind = TW_ARG_FLOAT, .real = (x)})
#define TW_STRING(x) ((tw_arg){.kind = TW_ARG_STRING, .string = (x)})
#define TW_DTYPE(x) ((tw_arg){.kind = TW_ARG_DTYPE, .dtype = (x)})
#define TW_VALUE(x) ((tw_arg){.kind = TW_ARG_VALUE, .value = (x)})
#define TW_TENSOR(x) ((tw_arg){.kind = TW_ARG_TENSOR, .tensor = (x)})
#define TW_DEVICE(x) ((tw_arg){.kind = TW_ARG_DEVICE, .device = (x)})
#define TW_ARRAY(x) ((tw_arg){.kind = TW_ARG_ARRAY, .array = (x)})
/* Expands to an array of arguments and its length. */
#define TW_ARGS(...) (const tw_arg[]){__VA_ARGS__}, sizeof((tw_arg[]){__VA_ARGS__}) / sizeof(tw_arg)
#define TW_LIST(...) ((tw_arg){.kind = TW_ARG_LIST, .list = {TW_ARGS(__VA_ARGS__)}})

static inline tw_arg tw_named(const char *name, tw_arg arg)
{
    arg.name = name;
    return arg;
}

#ifdef __cplusplus
}
#endif
#endif
