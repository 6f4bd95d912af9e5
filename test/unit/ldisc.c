/* What the system-call tests cannot see of the line discipline: its bounds. */
#include "sentry/fs/tty/ldisc.h"

#include <signal.h>

#include "sentry/sync/heap.h"
#include "test/unit/harness.h"

static struct budget budget = { .limit = MIB(1) };
static struct ldisc ld;
static int raised;
static uint8_t bytes[4 * LDISC_BACKLOG];

static void note_signal(struct ldisc *from, int signal)
{
	raised = signal;
}

static void set_up(uint32_t lflag)
{
	struct abi_termios termios = ldisc_defaults;

	heap_charge_to(&budget);
	ldisc_init(&ld, note_signal);
	termios.lflag = lflag;
	ldisc_set_termios(&ld, &termios);
	memset(bytes, 'x', sizeof(bytes));
}

TEST(unread_input_is_bounded)
{
	set_up(0);
	ssize_t taken = ldisc_receive(&ld, bytes, sizeof(bytes));

	ck_assert_int_eq(taken, LDISC_INPUT_SIZE - 1 + LDISC_BACKLOG);
	ck_assert_int_eq(ldisc_receive(&ld, bytes, 1), -EAGAIN);
	while (ldisc_has_input(&ld))
		taken -= ldisc_read(&ld, bytes, sizeof(bytes));
	ck_assert_int_eq(taken, 0);
}

TEST(unread_echo_is_bounded)
{
	set_up(ICANON | ECHO);
	ck_assert_int_eq(ldisc_receive(&ld, bytes, sizeof(bytes)), sizeof(bytes));
	ck_assert_uint_le(ldisc_transmittable(&ld), LDISC_BACKLOG + LDISC_INPUT_SIZE);
	ck_assert_int_eq(ldisc_write(&ld, bytes, 1), -EAGAIN);
	ldisc_release(&ld);
	ck_assert_uint_eq(budget.used, 0);
}

TEST(full_line_still_takes_a_signal)
{
	set_up(ICANON | ISIG);
	ck_assert_int_eq(ldisc_receive(&ld, bytes, sizeof(bytes)), sizeof(bytes));
	ck_assert_int_eq(ldisc_receive(&ld, "\3a\n", 3), 3);
	ck_assert_int_eq(raised, SIGINT);
	ck_assert_int_eq(ldisc_read(&ld, bytes, sizeof(bytes)), 2);
}

static uint32_t next_random(void)
{
	static uint64_t state = 1;

	state = state * UINT64_C(6364136223846793005) + 1;
	return (uint32_t)(state >> 32);
}

static void change_at_random(void)
{
	struct abi_termios termios = ldisc_defaults;

	termios.iflag = next_random();
	termios.oflag = next_random();
	termios.lflag = next_random();
	ldisc_set_termios(&ld, &termios);
}

TEST(any_input_under_any_settings_stays_in_bounds)
{
	set_up(0);
	for (int round = 0; round < 3000; round++) {
		size_t len = next_random() % (2 * LDISC_INPUT_SIZE);

		for (size_t i = 0; i < len; i++)
			bytes[i] = (uint8_t)(next_random() | (round % 2 ? 0xf0 : 0));
		IGNORE(ldisc_receive(&ld, bytes, len));
		IGNORE(ldisc_write(&ld, bytes, len / 8));
		change_at_random();
		IGNORE(ldisc_read(&ld, bytes, next_random() % sizeof(bytes)));
		IGNORE(ldisc_transmit(&ld, bytes, next_random() % LDISC_BACKLOG));
		ck_assert(ld.tail <= ld.line_start && ld.line_start <= ld.head);
		ck_assert(ld.head - ld.tail <= LDISC_INPUT_SIZE && ld.held <= ld.output.length);
	}
	ldisc_release(&ld);
}
