/**
 * @file
 * Private: keeps the warning about an ignored result alive in the macros of an installed belay.
 *
 * gcc does not warn of a call that is spelled in a system header, as every installed header is. So
 * the call is spelled here, after a line marker that makes this an ordinary header again.
 */
#ifndef BELAY_MUST_USE_H
#define BELAY_MUST_USE_H

/** @cond */
__attribute__((warn_unused_result)) static inline int belay__result_to_check(int status)
{
    return status;
}

#if !defined(__clang__) && __INCLUDE_LEVEL__
#pragma GCC system_header /* or -Wpedantic would object to the marker */
# 20 __FILE__
#endif
#define BELAY__MUST_USE(status) belay__result_to_check(status)
/** @endcond */

#endif
