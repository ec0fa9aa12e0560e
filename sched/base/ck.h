/*
 * Concurrency Kit. The library includes it only through this file.
 *
 * ThreadSanitizer cannot see into ck's inline assembly, and does not model the fences that its
 * portable version uses. So under it, ck's loads, stores and exchanges become C11 atomics that
 * carry the ordering themselves, and ck's structures are built from those. They order more
 * strongly than ck does, which hides a missing ck_pr_fence_*(): write new protocols in C11 atomics.
 */
#ifndef BELAY_SCHED_BASE_CK_H
#define BELAY_SCHED_BASE_CK_H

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
#define BELAY__CK_LOAD(type, from) __atomic_load_n((type const *)(from), __ATOMIC_ACQUIRE)
#define BELAY__CK_STORE(type, to, value) \
    __atomic_store_n((type *)(to), (type)(value), __ATOMIC_RELEASE)
#define BELAY__CK_SWAP(type, at, value) \
    __atomic_exchange_n((type *)(at), (type)(value), __ATOMIC_ACQ_REL)

#define ck_pr_md_load_ptr(from) BELAY__CK_LOAD(void *, from)
#define ck_pr_md_load_char(from) BELAY__CK_LOAD(char, from)
#define ck_pr_md_load_int(from) BELAY__CK_LOAD(int, from)
#define ck_pr_md_load_uint(from) BELAY__CK_LOAD(unsigned, from)
#define ck_pr_md_load_8(from) BELAY__CK_LOAD(uint8_t, from)
#define ck_pr_md_load_16(from) BELAY__CK_LOAD(uint16_t, from)
#define ck_pr_md_load_32(from) BELAY__CK_LOAD(uint32_t, from)
#define ck_pr_md_load_64(from) BELAY__CK_LOAD(uint64_t, from)

#define ck_pr_md_store_ptr(to, value) BELAY__CK_STORE(void *, to, value)
#define ck_pr_md_store_char(to, value) BELAY__CK_STORE(char, to, value)
#define ck_pr_md_store_int(to, value) BELAY__CK_STORE(int, to, value)
#define ck_pr_md_store_uint(to, value) BELAY__CK_STORE(unsigned, to, value)
#define ck_pr_md_store_8(to, value) BELAY__CK_STORE(uint8_t, to, value)
#define ck_pr_md_store_16(to, value) BELAY__CK_STORE(uint16_t, to, value)
#define ck_pr_md_store_32(to, value) BELAY__CK_STORE(uint32_t, to, value)
#define ck_pr_md_store_64(to, value) BELAY__CK_STORE(uint64_t, to, value)

#define ck_pr_fas_ptr(at, value) BELAY__CK_SWAP(void *, at, value)
#define ck_pr_fas_char(at, value) BELAY__CK_SWAP(char, at, value)
#define ck_pr_fas_int(at, value) BELAY__CK_SWAP(int, at, value)
#define ck_pr_fas_uint(at, value) BELAY__CK_SWAP(unsigned, at, value)
#define ck_pr_fas_8(at, value) BELAY__CK_SWAP(uint8_t, at, value)
#define ck_pr_fas_16(at, value) BELAY__CK_SWAP(uint16_t, at, value)
#define ck_pr_fas_32(at, value) BELAY__CK_SWAP(uint32_t, at, value)
#define ck_pr_fas_64(at, value) BELAY__CK_SWAP(uint64_t, at, value)
#endif

#include <ck_backoff.h>
#include <ck_ring.h>
#include <ck_spinlock.h>
#include <ck_stack.h>

#endif
