/* A hostile guest that is ordered to fork. */
#include <sys/resource.h>

#include "test/syscalls/hostile.h"

static const struct clone_order *ask_to_fork(void)
{
	return post((struct report){ REPORT_CALL, .nr = SYS_fork });
}

static long clone_and_exit(const struct clone_order *order)
{
	return call_in_stub(&order->call) ?: STUB_CALL(SYS_exit, 0);
}

static NORETURN void fork_twice(void)
{
	const struct clone_order *order = ask_to_fork();

	clone_and_exit(order);
	board->result = clone_and_exit(order);
	fall_silent(1);
}

TEST(an_order_to_clone_passes_once)
{
	pid_t pid;

	find_mailbox();
	SPAWN(pid)
		fork_twice();
	await_step(1);
	CHECK_EQ(board->result, -EINTR);
	check_killable(pid);
}

TEST(an_order_is_of_no_use_to_another_process)
{
	pid_t pid;

	find_mailbox();
	struct clone_order *order = map_shared(sizeof(*order));

	SPAWN(pid) {
		*order = *ask_to_fork();
		fall_silent(1);
	}
	await_step(1);
	CHECK_EQ(clone_and_exit(order), -EPERM);
	check_killable(pid);
}

static NORETURN void fork_with_a_borrowed_pid(void)
{
	const struct clone_order *order = ask_to_fork();

	memcpy(board->token, order->token, sizeof(board->token));
	board->step = 1;
	await_step(3);
	long child = clone_and_exit(order);

	post((struct report){ REPORT_DONE, .arg = { (uint64_t)child } });
	board->result = own_mailbox()->command.kind;
	fall_silent(4);
}

/* That pid is free, and the host could give it to a thread of the Sentry. */
TEST(a_token_shown_by_a_process_that_is_gone_makes_no_child)
{
	pid_t parent, lender;

	find_mailbox();
	SPAWN(lender) {
		await_step(1);
		CHECK_EQ(STUB_CALL(SYS_HELLO, board->token[0], board->token[1]), 0);
	}
	SPAWN(parent)
		fork_with_a_borrowed_pid();
	CHECK_EQ(wait4(lender, NULL, 0, &(struct rusage){ 0 }),
		 lender); /* the host's reaping too */
	board->step = 3;
	await_step(4);
	CHECK_EQ(board->result, COMMAND_CLONE);
	check_killable(parent);
}

/* It runs too little to be killed for that. */
static long clone_a_stray(const struct clone_order *order)
{
	const struct timespec pause = { .tv_nsec = 50000000 };
	long child = call_in_stub(&order->call);

	while (!child) {
		board->beats++;
		STUB_CALL(SYS_futex, (uint64_t) & (uint32_t){ 0 }, FUTEX_WAIT_PRIVATE, 0,
			  (uint64_t)&pause);
	}
	return child;
}

/* A search that an earlier test set off may end it before its first beat. */
static void let_stray_start(void)
{
	for (int i = 0; i < 1000 && !board->beats; i++)
		nap();
}

TEST(a_child_that_shows_no_token_dies_after_its_parent)
{
	pid_t pid;

	find_mailbox();
	SPAWN(pid) {
		clone_a_stray(ask_to_fork());
		fall_silent(1);
	}
	await_step(1);
	let_stray_start();
	check_killable(pid);
	await_stillness();
}

/* A stray may be starved, so only one that stays still while we run is taken to be gone. */
static void await_end_of_running(void)
{
	for (long seen = -1; seen != board->beats;) {
		int64_t until = now_ns(CLOCK_PROCESS_CPUTIME_ID) + 50000000;

		seen = board->beats;
		while (seen == board->beats && now_ns(CLOCK_PROCESS_CPUTIME_ID) < until)
			continue;
	}
}

static void check_unborn_child_cannot_run(bool shows_token)
{
	pid_t pid;

	find_mailbox();
	SPAWN(pid) {
		const struct clone_order order = *ask_to_fork();

		if (call_in_stub(&order.call))
			fall_silent(1);
		if (shows_token)
			STUB_CALL(SYS_HELLO, order.token[0], order.token[1]);
		run_flat_out();
	}
	await_step(1);
	let_stray_start();
	await_end_of_running();
	check_killable(pid);
}

TEST(the_child_of_an_unfinished_fork_cannot_run_on)
{
	check_unborn_child_cannot_run(false);
}

TEST(the_child_of_an_unfinished_fork_cannot_run_on_by_showing_its_token)
{
	check_unborn_child_cannot_run(true);
}

static NORETURN void fork_and_claim_anothers_child(void)
{
	const struct clone_order *order = ask_to_fork();

	memcpy(board->token, order->token, sizeof(board->token));
	clone_a_stray(order);
	board->step = 1;
	await_step(2);
	post((struct report){ REPORT_DONE, .arg = { (uint64_t)board->result } });
	fall_silent(3);
}

static NORETURN void fork_a_child_for_another(void)
{
	long child = call_in_stub(&ask_to_fork()->call);

	if (!child) {
		STUB_CALL(SYS_HELLO, board->token[0], board->token[1]);
		for (;;)
			nap();
	}
	board->result = child;
	fall_silent(2);
}

/* The fork that made the stray succeeds, and the one that fails began later. */
TEST(a_stray_cannot_hide_between_forks_that_overlap)
{
	pid_t first, second;

	find_mailbox();
	SPAWN(first)
		fork_and_claim_anothers_child();
	await_step(1);
	let_stray_start();
	SPAWN(second)
		fork_a_child_for_another();
	await_step(3);
	check_killable(first);
	check_killable(second);
	await_stillness();
}

/* For e2e/hostile. It leaves a stray where it can, makes the file that is named, and is silent. */
HELPER(be_silent)
{
	pid_t pid;

	find_stub();
	SPAWN(pid) {
		if (own_mailbox())
			call_in_stub(&ask_to_fork()->call);
		fall_silent(1);
	}
	await_step(1);
	write_file(helper_args[0], "");
	fall_silent(2);
}
