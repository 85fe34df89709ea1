/* Compiles kernels with the host's compiler. */
#ifndef TW_METAL_COMPILER_H
#define TW_METAL_COMPILER_H

#include "metal/cache.h"
#include "metal/layout.h"

/* Gives a module for each kernel, running up to `threads` compilers for those not in the cache. */
TW_MUST_USE tw_status tw_metal_compile(const tw_card *card, const tw_metal_program *program,
                                       int threads, tw_module **out_modules, tw_error *err);

#endif
