#include "sentry/sync/thread.h"

#include "sentry/host/thread.h"
#include "sentry/sync/heap.h"
#include "sentry/sync/lock.h"
#include "sentry/sync/wait.h"

enum {
	IDLE_MAX = 8,
	JOB_CHARGE = 1, /* so that a budget is never seen to be unused while a job may charge it */
};

struct worker {
	void (*body)(void *argument);
	void *argument;
	struct budget *budget;
	_Atomic uint32_t has_job;
};

static struct worker *idle[IDLE_MAX];
static unsigned idle_count;

static void run_job(struct worker *w)
{
	heap_charge_to(w->budget);
	sleeper_enlist();
	w->body(w->argument);
	sleeper_retire();
	budget_refund(w->budget, JOB_CHARGE);
	w->has_job = false;
}

static void *work(void *argument)
{
	struct worker *w = argument;

	kernel_lock();
	for (run_job(w); idle_count < IDLE_MAX; run_job(w)) {
		idle[idle_count++] = w;
		kernel_unlock();
		while (!w->has_job)
			host_futex_wait(&w->has_job, false, FOREVER);
		kernel_lock();
	}
	heap_free(w);
	kernel_unlock();
	return NULL;
}

/* A worker outlives the budget of the job that it was made for. */
static struct worker *worker_create(void)
{
	struct budget *callers = heap_budget();

	heap_charge_to(NULL);
	struct worker *w = NEW(struct worker);

	heap_charge_to(callers);
	if (w && host_thread_start(work, w) < 0)
		heap_free(MOVE(w));
	return w;
}

int thread_start(void (*body)(void *argument), void *argument)
{
	bool reused = idle_count > 0;
	struct worker *w = reused ? idle[--idle_count] : worker_create();

	if (!w)
		return -EAGAIN;
	w->body = body;
	w->argument = argument;
	w->budget = heap_budget();
	w->budget->used += JOB_CHARGE;
	w->has_job = true;
	if (reused)
		kernel_wake_later(&w->has_job);
	return 0;
}
