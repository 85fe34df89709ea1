#include "device/dry_run.h"

#include <stdatomic.h>

static atomic_int depth;

void tw_dry_run_begin(void)
{
    atomic_fetch_add(&depth, 1);
}

void tw_dry_run_end(void)
{
    atomic_fetch_sub(&depth, 1);
}

bool tw_dry_run_is_on(void)
{
    return atomic_load(&depth) > 0;
}
