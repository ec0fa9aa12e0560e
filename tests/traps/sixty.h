/* Repeats `statement()` as often as a task may defer. A loop would reach one defer many times. */
#ifndef TESTS_TRAPS_SIXTY_H
#define TESTS_TRAPS_SIXTY_H

/* clang-format off */
#define FIVE_TIMES(s) s(); s(); s(); s(); s()
#define TWENTY_TIMES(s) FIVE_TIMES(s); FIVE_TIMES(s); FIVE_TIMES(s); FIVE_TIMES(s)
#define SIXTY_TIMES(s) TWENTY_TIMES(s); TWENTY_TIMES(s); TWENTY_TIMES(s)
/* clang-format on */

#endif
