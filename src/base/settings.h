#ifndef TW_BASE_SETTINGS_H
#define TW_BASE_SETTINGS_H

#include "base/cpu.h"

/* That of the settings, for code with no schedule at hand. Scalar until they are first read. */
tw_isa tw_settings_isa(void);

#endif
