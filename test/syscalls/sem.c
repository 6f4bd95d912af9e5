#include <sys/sem.h>

#include "test/syscalls/harness.h"

static int make_set(int count, int mode)
{
	return OK(semget(IPC_PRIVATE, count, mode));
}

static long change(int id, unsigned short index, short by, short flags)
{
	return syscall(SYS_semop, id, &(struct sembuf){ index, by, flags }, 1);
}

static void await_waiters(int id, int command, int count)
{
	while (OK(semctl(id, 0, command)) != count)
		sleep_ms(1);
}

TEST(a_key_finds_its_set)
{
	key_t key = ftok(".", 's');

	FAILS(semget(key, 2, 0600), ENOENT);
	FAILS(semget(key, 0, IPC_CREAT | 0600), EINVAL);
	FAILS(semget(key, 32001, IPC_CREAT | 0600), EINVAL);
	int id = OK(semget(key, 2, IPC_CREAT | 0600));

	CHECK_EQ(semget(key, 0, 0), id);
	FAILS(semget(key, 3, 0), EINVAL);
	FAILS(semget(key, 2, IPC_CREAT | IPC_EXCL), EEXIST);
	OK(semctl(id, 0, IPC_RMID));
	FAILS(semctl(id, 0, GETVAL), EINVAL);
	FAILS(semget(key, 2, 0), ENOENT);
	CHECK_NE(make_set(1, 0600), id);
}

TEST(operations_happen_all_or_not_at_all)
{
	unsigned short values[] = { 1, 0, 32767 };
	struct sembuf ops[] = { { 0, -1, 0 }, { 1, -1, IPC_NOWAIT } };
	int id = make_set(3, 0600);

	OK(semctl(id, 0, SETALL, values));
	FAILS(semop(id, ops, 2), EAGAIN);
	CHECK_EQ(semctl(id, 0, GETVAL), 1);
	OK(semctl(id, 1, SETVAL, 5));
	OK(semop(id, ops, 2));
	OK(semctl(id, 0, GETALL, values));
	CHECK(values[0] == 0 && values[1] == 4);
	CHECK_EQ(semctl(id, 1, GETPID), getpid());
	FAILS(change(id, 2, 1, 0), ERANGE);
	FAILS(change(id, 3, 1, 0), EFBIG);
	FAILS(semctl(id, 0, SETVAL, 32768), ERANGE);
	FAILS(semop(id, ops, 0), EINVAL);
	FAILS(semop(id, ops, 501), E2BIG);
	FAILS(semop(id, BAD_POINTER, 1), EFAULT);
}

TEST(a_wait_for_zero_sees_a_passing_zero)
{
	int id = make_set(1, 0600);
	pid_t child;

	OK(change(id, 0, 1, 0));
	SPAWN(child)
		OK(change(id, 0, 0, 0));
	await_waiters(id, GETZCNT, 1);
	OK(change(id, 0, -1, 0));
	OK(change(id, 0, 1, 0));
	WAIT_EXIT(child, 0);
}

TEST(a_wait_ends_by_time_signal_or_removal)
{
	int id = make_set(1, 0600);
	pid_t child;

	FAILS(semtimedop(id, &(struct sembuf){ 0, -1, 0 }, 1, &(struct timespec){ 0, 1000 }),
	      EAGAIN);
	count_signal(SIGUSR1, SA_RESTART);
	SPAWN(child)
		FAILS(change(id, 0, -1, 0), EINTR);
	await_waiters(id, GETNCNT, 1);
	OK(kill(child, SIGUSR1));
	WAIT_EXIT(child, 0);
	SPAWN(child)
		FAILS(change(id, 0, -1, 0), EIDRM);
	await_waiters(id, GETNCNT, 1);
	OK(semctl(id, 0, IPC_RMID));
	WAIT_EXIT(child, 0);
}

static void *raise_with_undo(void *id)
{
	OK(change(*(int *)id, 0, 2, SEM_UNDO));
	return NULL;
}

TEST(adjustments_are_undone_when_the_process_ends)
{
	int id = make_set(2, 0600);

	EXITS_WITH(0) {
		join_thread(start_thread(raise_with_undo, &id));
		CHECK_EQ(semctl(id, 0, GETVAL), 2);
		OK(change(id, 1, 1, SEM_UNDO));
		OK(semctl(id, 1, SETVAL, 7));
	}
	CHECK_EQ(semctl(id, 0, GETVAL), 0);
	CHECK_EQ(semctl(id, 1, GETVAL), 7);
}

TEST(the_mode_and_the_owner_decide)
{
	int id = make_set(1, 0604);
	struct semid_ds ds;

	OK(semctl(id, 0, IPC_STAT, &ds));
	CHECK(ds.sem_nsems == 1 && ds.sem_perm.mode == 0604 && ds.sem_ctime && !ds.sem_otime);
	EXITS_WITH(0) {
		become_user(NOBODY);
		OK(change(id, 0, 0, 0));
		FAILS(change(id, 0, 1, 0), EACCES);
		FAILS(semctl(id, 0, IPC_RMID), EPERM);
	}
	ds.sem_perm.uid = NOBODY;
	OK(semctl(id, 0, IPC_SET, &ds));
	become_user(NOBODY);
	OK(semctl(id, 0, IPC_RMID));
}

TEST(sets_can_be_listed)
{
	int id = make_set(3, 0600), found = 0;
	struct seminfo info;
	struct semid_ds ds;
	int highest = OK(semctl(0, 0, SEM_INFO, &info));

	CHECK(info.semusz >= 1 && info.semaem >= 3 && info.semopm == 500);
	for (int index = 0; index <= highest; index++)
		found += semctl(index, 0, SEM_STAT, &ds) == id;
	CHECK_EQ(found, 1);
	CHECK_CONTAINS(read_file("/proc/sysvipc/sem"), format("%10d   600          3", id));
}
