/* A dry run of the whole process: of every device, and of ops on the host. */
#ifndef TW_DEVICE_DRY_RUN_H
#define TW_DEVICE_DRY_RUN_H

#include <stdbool.h>

/* Dry runs nest, and those of several threads overlap. Each begin needs one end. */
void tw_dry_run_begin(void);
void tw_dry_run_end(void);
bool tw_dry_run_is_on(void);

#endif
