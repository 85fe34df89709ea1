/* The linker sends every allocation of the library through allocations.c, which refuses some. */
#ifndef TW_TESTS_ALLOCATIONS_H
#define TW_TESTS_ALLOCATIONS_H

#include <stdbool.h>

/* Lets `count` allocations pass and refuses the next. With `for_good`, also all after it. */
void refuse_after(long count, bool for_good);

/* Gives whether one was refused. */
bool stop_refusing(void);

/* Blocks from the heap, and open streams. */
long live_allocations(void);

#endif
