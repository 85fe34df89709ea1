/* What a fuzz target defines, and what the targets share. */
#ifndef TW_TESTS_FUZZ_TARGET_H
#define TW_TESTS_FUZZ_TARGET_H

#include <stddef.h>
#include <stdint.h>

#include "../c/check.h"

/* A valid file may ask for any amount of memory, so larger values are not computed. */
#define MOST_VALUES (1 << 16)

/* Gives the input to a parser, and says whether it was accepted. A broken promise ends the
 * process. */
bool try_input(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The path of a file that now holds these bytes. It is the same for every call. */
const char *input_file(const void *data, size_t size);

#endif
