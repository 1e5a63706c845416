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
    _Alignas(64) atomic_long parts_left;
    long parts;
    Work *work;
    void *job;
    _Alignas(64) atomic_long parts_helped;
    _Alignas(64) atomic_int is_taken;
    int is_started, avoided_core;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t wake_up;
} helper;

extern Runtime runtime;

/* Each thread counts its own parts, from its own end. This shared count keeps them from meeting. */
static int take_part(void) { return atomic_fetch_sub(&helper.parts_left, 1) > 0; }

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
        if (helper.parts_left > 0) return;
        pause_briefly(turn);
    }
    pthread_mutex_lock(&helper.mutex);
    if (helper.parts_left <= 0) pthread_cond_wait(&helper.wake_up, &helper.mutex);
    pthread_mutex_unlock(&helper.mutex);
}

static void *help(void *unused) {
    static _Alignas(64) char scratch[SCRATCH_BYTES];
    for (;;) {
        wait_for_parts();
        for (; take_part(); helper.parts_helped++)
            helper.work(helper.job, helper.parts - 1 - helper.parts_helped, scratch);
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
static void share(Work *work, void *job, long parts, int is_large, char *scratch) {
    if (!is_large || parts < 2 || !runtime.has_two_cores || atomic_exchange(&helper.is_taken, 1)) {
        for (long part = 0; part < parts; part++) work(job, part, scratch);
        return;
    }
    if (helper.is_started || start_helper()) keep_helper_off_this_core();
    helper.work = work, helper.job = job, helper.parts = parts, helper.parts_helped = 0;
    helper.parts_left = parts;
    pthread_mutex_lock(&helper.mutex);
    pthread_cond_signal(&helper.wake_up);
    pthread_mutex_unlock(&helper.mutex);
    for (long part = 0; take_part(); part++, parts--) work(job, part, scratch);
    for (long turn = 1; helper.parts_helped < parts; turn++) pause_briefly(turn);
    helper.is_taken = 0;
}
