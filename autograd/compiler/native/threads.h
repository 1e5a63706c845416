/* One helper thread for the whole process. It takes parts of a job from the end, while the caller
   takes them from the start. So a helper that is asleep or late never delays the caller, and
   each core tends to get the same half of an array every time, and keeps it in its cache. */

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#define SPIN_SECONDS 300e-6 /* long enough to stay awake between two training steps */

static struct {
    _Alignas(64) _Atomic uint64_t parts_left; /* the first in the low 32 bits, the end above */
    Work *work;
    const void *job;
    _Alignas(64) atomic_long parts_helped;
    _Alignas(64) atomic_int is_taken, is_asleep;
    int is_started, avoided_core;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t wake_up;
} helper;

static int has_two_cores;

/* The number of a part that is now ours, or -1 if none is left. */
static long take_part(int from_end) {
    uint64_t left = helper.parts_left, one_off_the_end = (uint64_t)1 << 32;
    for (;;) {
        long first = (uint32_t)left, end = left >> 32;
        if (first == end) return -1;
        uint64_t rest = from_end ? left - one_off_the_end : left + 1;
        if (atomic_compare_exchange_weak(&helper.parts_left, &left, rest))
            return from_end ? end - 1 : first;
    }
}

static int has_parts_left(void) {
    uint64_t left = helper.parts_left;
    return (uint32_t)left != left >> 32;
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

/* Now and then give way, as the other thread, or one of NumPy's, may be waiting for this core. */
static void pause_briefly(long turn) {
    if (turn % 256 == 0) sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

/* Linux often wakes the helper on the caller's own core, and may leave it there for a second. */
static void keep_helper_off_this_core(void) {
#ifdef __linux__
    cpu_set_t cores;
    int core = sched_getcpu();
    if (core == helper.avoided_core || sched_getaffinity(0, sizeof cores, &cores)) return;
    CPU_CLR(helper.avoided_core = core, &cores);
    pthread_setaffinity_np(helper.thread, sizeof cores, &cores);
#endif
}

static void wait_for_parts(void) {
    double deadline = seconds() + SPIN_SECONDS;
    for (long turn = 1; turn % 64 || seconds() < deadline; turn++) {
        if (has_parts_left()) return;
        pause_briefly(turn);
    }
    pthread_mutex_lock(&helper.mutex);
    helper.is_asleep = 1;
    if (!has_parts_left()) pthread_cond_wait(&helper.wake_up, &helper.mutex);
    helper.is_asleep = 0;
    pthread_mutex_unlock(&helper.mutex);
}

static void *help(void *unused) {
    static _Alignas(64) char scratch[SCRATCH_BYTES];
    for (;;) {
        wait_for_parts();
        for (long part; (part = take_part(1)) >= 0; helper.parts_helped++)
            helper.work(helper.job, part, scratch);
    }
    return unused;
}

static int start_helper(void) {
    sigset_t all, before;
    pthread_mutex_init(&helper.mutex, NULL);
    pthread_cond_init(&helper.wake_up, NULL);
    sigfillset(&all); /* signals such as Ctrl-C belong to Python's threads */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    helper.is_started = pthread_create(&helper.thread, NULL, help, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    helper.avoided_core = -1;
    return helper.is_started;
}

/* A forked child has no helper, and starts its own. */
static void forget_helper(void) { memset(&helper, 0, sizeof helper); }

/* Do every part of a job. If another caller has the helper, or it cannot start, do them alone. */
static void share(Work *work, const void *job, long parts, int is_large, char *scratch) {
    if (!is_large || parts < 2 || !has_two_cores || atomic_exchange(&helper.is_taken, 1)) {
        for (long part = 0; part < parts; part++) work(job, part, scratch);
        return;
    }
    if (helper.is_started || start_helper()) keep_helper_off_this_core();
    helper.work = work, helper.job = job, helper.parts_helped = 0;
    helper.parts_left = (uint64_t)parts << 32;
    if (helper.is_asleep) {
        pthread_mutex_lock(&helper.mutex);
        pthread_cond_signal(&helper.wake_up);
        pthread_mutex_unlock(&helper.mutex);
    }
    for (long part; (part = take_part(0)) >= 0; parts--) work(job, part, scratch);
    for (long turn = 1; helper.parts_helped < parts; turn++) pause_briefly(turn);
    helper.is_taken = 0;
}
