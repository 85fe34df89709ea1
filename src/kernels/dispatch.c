#include "kernels/kernels.h"

extern const tw_kernels tw_table_scalar, tw_table_neon, tw_table_avx2, tw_table_avx512;

static const tw_kernels *const tables[TW_ISA_COUNT] = {
    [TW_ISA_SCALAR] = &tw_table_scalar,
#if defined(__x86_64__)
    [TW_ISA_AVX2] = &tw_table_avx2,
    [TW_ISA_AVX512] = &tw_table_avx512,
#elif defined(__aarch64__)
    [TW_ISA_NEON] = &tw_table_neon,
#endif
};

const tw_kernels *tw_kernels_for(tw_isa isa)
{
    return tables[isa];
}
