/* All that goes into compiling one kernel, apart from the files that it includes. */
#ifndef TW_METAL_RECIPE_H
#define TW_METAL_RECIPE_H

#include "base/table.h"
#include "metal/layout.h"
#include "metal/text.h"

typedef struct tw_recipe {
    tw_bytes path; /* empty for inline code */
    tw_bytes source;
    tw_bytes settings; /* a header */
    tw_bytes options;  /* for the compiler, each ended by a zero */
    bool is_c;
    tw_digest key;
} tw_recipe;

/* Free the recipe after a failure too. */
TW_MUST_USE tw_status tw_recipe_make(const tw_card *card, const tw_metal_program *program,
                                     const tw_metal_kernel *kernel, tw_recipe *out_recipe,
                                     tw_error *err);
void tw_recipe_free(tw_recipe *recipe);

/* Without its folders, as messages have it. */
const char *tw_kernel_file_name(const tw_metal_kernel *kernel);

#endif
