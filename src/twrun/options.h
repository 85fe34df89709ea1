/* The command line of twrun. */
#ifndef TW_TWRUN_OPTIONS_H
#define TW_TWRUN_OPTIONS_H

#include "tilework/base.h"

typedef struct twrun_options {
    const char *model;
    char **inputs;
    size_t input_count;
    const char *folder, *card; /* may be NULL */
    int threads;               /* zero leaves the setting alone */
    double seconds;
    uint64_t seed;
    bool cast, info, bench, help, version;
} twrun_options;

extern const char twrun_help[];

/* The options point into `argv`, whose order may change. */
TW_MUST_USE tw_status twrun_parse(int argc, char **argv, twrun_options *out_options, tw_error *err);

#endif
