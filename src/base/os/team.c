#include "base/os/team.h"

#include "base/fpu.h"
#include "base/memory.h"
#include "base/os/clock.h"
#include "base/os/parallel.h"
#include "base/sizes.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#define STACK_BYTES ((size_t)1 << 20)
#define SPINS_PER_LOOK 64

/* Waking a thread takes longer than many ops, so a waiting one first spins. A helper then keeps offering its
 * core to others, long enough to bridge the gap between two steps, before it sleeps. */
#define SPIN_SECONDS 20e-6
#define LEADER_PATIENCE 200e-6
#define HELPER_PATIENCE 2e-3

/* A count that threads wait on, far enough from the next one not to share a cache line. */
typedef struct counter {
    atomic_uint value;
    atomic_uint sleepers;
    pthread_cond_t changed;
    char padding[128];
} counter;

/* A thread's share of a job's items is one run, so that its reading ahead is not wasted. */
typedef struct share {
    _Atomic uint64_t unclaimed; /* the first item, and above it the end */
    char padding[128];
} share;

struct sb_team {
    counter jobs;
    counter unfinished;
    share shares[SB_MAX_THREADS];

    /* These describe the job, which cannot change while a thread holds one of its items. */
    sb_team_work work;
    const void *context;

    uint32_t threads;
    uint32_t share_count;
    atomic_uint seats; /* that helpers have taken */
    atomic_bool stopping;
    pthread_mutex_t turn;
    pthread_mutex_t sleep;
    uint32_t started;
    pthread_t helpers[SB_MAX_THREADS];
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* A thread waits until a counter has this value, or until it has another. */
typedef struct awaited {
    counter *count;
    unsigned value;
    bool is_reached;
} awaited;

static bool has_come(awaited event) {
    return (atomic_load(&event.count->value) == event.value) == event.is_reached;
}

static bool spin_until(awaited event, double patience, bool yielding) {
    const double start = sb_seconds();
    for (;;) {
        for (int spin = 0; spin < SPINS_PER_LOOK; spin++) {
            if (has_come(event))
                return true;
            relax();
        }
        const double waited = sb_seconds() - start;
        if (waited >= patience)
            return false;
        if (yielding && waited > SPIN_SECONDS)
            sched_yield();
    }
}

static void wait_until(sb_team *team, awaited event, double patience, bool yielding) {
    if (spin_until(event, patience, yielding))
        return;
    pthread_mutex_lock(&team->sleep);
    atomic_fetch_add(&event.count->sleepers, 1);
    while (!has_come(event) && !atomic_load(&team->stopping))
        pthread_cond_wait(&event.count->changed, &team->sleep);
    atomic_fetch_sub(&event.count->sleepers, 1);
    pthread_mutex_unlock(&team->sleep);
}

static void wake(sb_team *team, counter *count, uint32_t threads) {
    /* A thread that counted itself asleep has reached its wait once the lock is free. */
    pthread_mutex_lock(&team->sleep);
    pthread_mutex_unlock(&team->sleep);
    for (uint32_t i = 0; i < threads; i++)
        pthread_cond_signal(&count->changed);
}

/* Claims shrink as a share runs out, so that the threads end together. Others than its owner start at its
 * end. */
static uint32_t take_share(sb_team *team, share *from, bool is_own) {
    uint32_t done = 0;
    for (uint64_t left = atomic_load(&from->unclaimed); (uint32_t)left != left >> 32;) {
        const uint32_t first = (uint32_t)left, end = (uint32_t)(left >> 32);
        const uint32_t claim = SB_DIVIDE_UP(end - first, 4), start = is_own ? first : end - claim;
        if (!atomic_compare_exchange_weak(&from->unclaimed, &left,
                                          is_own ? left + claim : left - ((uint64_t)claim << 32)))
            continue;
        team->work(team->context, start, start + claim);
        done += claim;
        left = atomic_load(&from->unclaimed);
    }
    return done;
}

static void take_items(sb_team *team, uint32_t seat) {
    uint32_t done = 0;
    for (uint32_t i = 0; i < team->share_count; i++)
        done += take_share(team, &team->shares[(seat + i) % team->share_count], i == 0);
    if (done && atomic_fetch_sub(&team->unfinished.value, done) == done &&
        atomic_load(&team->unfinished.sleepers))
        wake(team, &team->unfinished, 1);
}

static void *help(void *argument) {
    sb_team *team = argument;
    (void)sb_fpu_enter();
    const uint32_t seat = atomic_fetch_add(&team->seats, 1) + 1;
    for (unsigned seen = 0; !atomic_load(&team->stopping);) {
        wait_until(team, (awaited){&team->jobs, seen, false}, HELPER_PATIENCE, true);
        seen = atomic_load(&team->jobs.value);
        take_items(team, seat);
    }
    return NULL;
}

static void wake_helpers(sb_team *team, uint32_t items) {
    const uint32_t awake = team->started + 1 - atomic_load(&team->jobs.sleepers);
    const uint32_t wanted = SB_MIN(SB_MIN(items, team->started + 1), team->share_count);
    if (awake < wanted)
        wake(team, &team->jobs, wanted - awake);
}

void sb_team_run(sb_team *team, uint32_t count, sb_team_work work, const void *context) {
    if (count == 0)
        return;
    if (count == 1 || team->started == 0) {
        work(context, 0, count);
        return;
    }
    pthread_mutex_lock(&team->turn);
    team->work = work;
    team->context = context;
    atomic_store(&team->unfinished.value, count);
    for (uint64_t i = 0, first = 0; i < team->share_count; i++) {
        const uint64_t end = SB_DIVIDE_UP((i + 1) * count, team->share_count);
        atomic_store_explicit(&team->shares[i].unclaimed, first | end << 32, memory_order_release);
        first = end;
    }
    atomic_fetch_add(&team->jobs.value, 1);
    wake_helpers(team, count);
    take_items(team, 0);
    wait_until(team, (awaited){&team->unfinished, 0, true}, LEADER_PATIENCE, false);
    pthread_mutex_unlock(&team->turn);
}

static void start_helpers(sb_team *team) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    while (team->started + 1 < team->threads &&
           pthread_create(&team->helpers[team->started], &attributes, help, team) == 0)
        team->started++;
    pthread_attr_destroy(&attributes);
}

sb_status sb_team_start(uint32_t threads, sb_team **team, sb_error *error) {
    sb_team *made = *team = sb_allocate(1, sizeof *made, error);
    SB_TRY_MEMORY(made);
    made->threads = SB_MIN(SB_MAX(threads, 1), SB_MAX_THREADS);
    /* More awake threads than cores would only take turns, so the surplus stays asleep. */
    const uint32_t cores = sb_available_cores();
    made->share_count = SB_MIN(made->threads, SB_MAX(cores, 2));
    made->turn = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    made->sleep = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    made->jobs.changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    made->unfinished.changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    start_helpers(made);
    return SAMEBITS_OK;
}

void sb_team_stop(sb_team *team) {
    if (!team)
        return;
    atomic_store(&team->stopping, true);
    wake(team, &team->jobs, team->started);
    for (uint32_t i = 0; i < team->started; i++)
        pthread_join(team->helpers[i], NULL);
    pthread_cond_destroy(&team->jobs.changed);
    pthread_cond_destroy(&team->unfinished.changed);
    pthread_mutex_destroy(&team->sleep);
    pthread_mutex_destroy(&team->turn);
    free(team);
}
