/*
 * Atomics: Concurrency Kit, which the library includes only through this file, and shorthands for
 * the C11 accesses that need no comment at each use.
 *
 * ThreadSanitizer sees neither ck's inline assembly nor the fences of its portable version. So
 * under it, the accesses that ck's spinlock and stack make become atomics that carry the ordering
 * themselves. That would hide a missing ck_pr_fence_*(): write new protocols in C11 atomics.
 */
#ifndef BELAY_SCHED_BASE_ATOMICS_H
#define BELAY_SCHED_BASE_ATOMICS_H

#include <stdatomic.h>
#include <stdbool.h>

#if defined(__SANITIZE_THREAD__)
#define BELAY__TSAN 1
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define BELAY__TSAN 1
#endif
#endif

#ifdef BELAY__TSAN
#define CK_USE_CC_BUILTINS 1
#endif

#include <ck_pr.h>

/* ck_md.h is made for one architecture, and with another's every fence would quietly vanish. */
#if defined(__aarch64__) && !defined(CK_MD_RMO)
#error "these Concurrency Kit headers were configured for a more strongly ordered machine"
#endif

#ifdef BELAY__TSAN
#define ck_pr_md_load_ptr(from) __atomic_load_n((void *const *)(from), __ATOMIC_ACQUIRE)
#define ck_pr_md_load_uint(from) __atomic_load_n(from, __ATOMIC_ACQUIRE)
#define ck_pr_md_store_ptr(to, value) \
    __atomic_store_n((void **)(to), (void *)(value), __ATOMIC_RELEASE)
#define ck_pr_md_store_uint(to, value) __atomic_store_n(to, value, __ATOMIC_RELEASE)
#define ck_pr_fas_ptr(at, value) \
    __atomic_exchange_n((void **)(at), (void *)(value), __ATOMIC_ACQ_REL)
#define ck_pr_fas_uint(at, value) __atomic_exchange_n(at, value, __ATOMIC_ACQ_REL)
#endif

#include <ck_spinlock.h>
#include <ck_stack.h>

/*
 * For a field with one writer at a time, so the addition is no atomic operation. Either something
 * else orders the access, such as a lock, or the field is marked as a *hint*: a stale value may
 * cost time but never correctness.
 */
#define belay__relaxed(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define belay__relaxed_set(field, value) \
    atomic_store_explicit(&(field), value, memory_order_relaxed)
#define belay__relaxed_add(field, change) \
    belay__relaxed_set(field, belay__relaxed(field) + (change))

/* Relaxed: the caller's own reference keeps the object alive. */
static inline void belay__retain(atomic_size_t *references)
{
    atomic_fetch_add_explicit(references, 1, memory_order_relaxed);
}

/* Returns true for the last. Its acquire pairs with each release, so all uses precede the free. */
static inline bool belay__release(atomic_size_t *references)
{
    return atomic_fetch_sub_explicit(references, 1, memory_order_acq_rel) == 1;
}

#endif
