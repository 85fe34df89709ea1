#include <string.h>

#include "base/spare_pages.h"
#include "check.h"

enum {
    BYTES = 4096
};

static void test_a_block_is_reused_and_cleared_on_request(void)
{
    char *first = tw_pages_borrow(BYTES, true);
    CHECK(first);
    memset(first, 7, BYTES);
    tw_pages_give_back(first, BYTES);

    char *other = tw_pages_borrow(BYTES + 1, false);
    char *again = tw_pages_borrow(BYTES, false);
    CHECK(other != first && again == first && again[BYTES - 1] == 7);
    tw_pages_give_back(again, BYTES);
    tw_pages_give_back(other, BYTES + 1);

    again = tw_pages_borrow(BYTES, true);
    CHECK(again == first && again[0] == 0 && again[BYTES - 1] == 0);
    tw_pages_give_back(again, BYTES);
}

static void test_the_oldest_block_goes_when_the_limit_is_passed(void)
{
    char *small = tw_pages_borrow(BYTES, true), *large = tw_pages_borrow(TW_MOST_SPARE_BYTES, true);
    CHECK(small && large);
    small[0] = 7;
    tw_pages_give_back(small, BYTES);
    tw_pages_give_back(large, TW_MOST_SPARE_BYTES);
    small = tw_pages_borrow(BYTES, false);
    CHECK(small[0] == 0);
    tw_pages_give_back(small, BYTES);
}

static void test_the_largest_arena_serves_smaller_ones(void)
{
    size_t large = 2 * (size_t)BYTES, small = BYTES;
    char *first = tw_pages_borrow_arena(&large);
    first[0] = 7;
    tw_pages_give_back_arena(first, large);
    char *again = tw_pages_borrow_arena(&small);
    CHECK(again == first && again[0] == 7 && small == large);
    tw_pages_give_back_arena(again, small);
}

RUN_TESTS(test_the_largest_arena_serves_smaller_ones, test_a_block_is_reused_and_cleared_on_request,
          test_the_oldest_block_goes_when_the_limit_is_passed, tw_pages_drop_spares)
