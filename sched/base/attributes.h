/*
 * Shaping the hot paths. They are written as many small functions in several files, and a spawn or
 * a turn takes so few instructions that the calls between those would be a third of its cost.
 */
#ifndef BELAY_SCHED_BASE_ATTRIBUTES_H
#define BELAY_SCHED_BASE_ATTRIBUTES_H

/* The start of a hot path: all that it calls is inlined, down to what is marked below. */
#define BELAY__HOT __attribute__((flatten))

/* For the few instructions that even `flatten` leaves as a call, after link-time merging. */
#define BELAY__INLINE static inline __attribute__((always_inline))

/* Off the hot paths, though not rare. */
#define BELAY__NOINLINE __attribute__((noinline))

/* Rare. */
#define BELAY__COLD __attribute__((noinline, cold))

#endif
