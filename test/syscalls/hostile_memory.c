/* A hostile guest whose mappings are not those on the Sentry's list. */
#include <sys/mount.h>
#include <sys/shm.h>

#include "test/syscalls/files.h"
#include "test/syscalls/hostile.h"

static char *map_file(const char *path, const char *text)
{
	int fd = create_file(path, text);
	char *page = OK(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0));

	OK(close(fd));
	OK(unlink(path));
	return page;
}

static char *map_segment(const char *text)
{
	int id = OK(shmget(IPC_PRIVATE, PAGE, 0600));
	char *page = OK(shmat(id, NULL, 0));

	OK(shmctl(id, IPC_RMID, NULL));
	return strcpy(page, text);
}

static void map_each_kind(const char *text, char *ret[3])
{
	ret[0] = map_file("file", text);
	ret[1] = map_segment(text);
	ret[2] = strcpy(map_shared(PAGE), text);
}

static void keep_and_watch(void)
{
	char *kept[3];

	become_user(NOBODY);
	map_each_kind("mine", kept);
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++)
		pretend_to_unmap(kept[i], PAGE);
	board->step = 1;
	await_step(2);
	for (size_t i = 0; i < ARRAY_SIZE(kept); i++) {
		CHECK_STR(kept[i], "mine");
		*kept[i] = '!';
	}
}

FS_TEST(a_kept_mapping_never_becomes_another_users)
{
	char *later[3];
	pid_t pid;

	find_mailbox();
	SPAWN(pid)
		keep_and_watch();
	await_step(1);
	map_each_kind("root's", later);
	board->step = 2;
	WAIT_EXIT(pid, 0);
	for (size_t i = 0; i < ARRAY_SIZE(later); i++)
		CHECK_STR(later[i], "root's");
}

TEST(a_kept_mapping_stands_in_the_way_of_a_seal)
{
	find_mailbox();
	int fd = OK(memfd_create("sealed", MFD_ALLOW_SEALING));

	write_text(fd, "text");
	char *page = OK(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0));

	pretend_to_unmap(page, PAGE);
	FAILS(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), EBUSY);
	CHECK_EQ(STUB_CALL(SYS_munmap, (uint64_t)page, PAGE), 0);
	OK(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));
}

/* Of a script that anyone may run. No descriptor is left. */
static char *map_script(const char *path)
{
	int fd = create_file(path, "#!/bin/true\n");
	char *page = OK(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0));

	OK(fchmod(fd, 0755));
	OK(close(fd));
	return page;
}

static void check_has_writer(char *path)
{
	int fd = OK(open(path, O_RDONLY));

	FAILS(fcntl(fd, F_SETLEASE, F_RDLCK), EAGAIN);
	OK(close(fd));
	fd = OK(open(path, O_RDWR));
	FAILS(fcntl(fd, F_SETLEASE, F_WRLCK), EAGAIN);
	OK(close(fd));
	EXITS_WITH(ETXTBSY) {
		execl(path, path, NULL);
		_exit(errno);
	}
}

static void check_has_no_writer(char *path)
{
	int fd = OK(open(path, O_RDONLY));

	OK(fcntl(fd, F_SETLEASE, F_RDLCK));
	OK(close(fd));
	EXITS_WITH(0)
		OK(execl(path, path, NULL));
}

FS_TEST(a_mapping_is_a_writer_until_it_is_unmapped)
{
	char *page = map_script("script");

	map_script("other");
	OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, OK(open("other", O_RDONLY)), 0));
	check_has_writer("script");
	OK(munmap(page, PAGE));
	OK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, OK(open("script", O_RDONLY)), 0));
	check_has_no_writer("script");
}

FS_TEST(a_write_lease_allows_for_a_mapping_of_its_own)
{
	int fd = create_file("file", "text");

	OK(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, fd, 0));
	OK(fcntl(fd, F_SETLEASE, F_WRLCK));
}

FS_TEST(a_kept_mapping_is_a_writer)
{
	find_mailbox();
	char *page = map_script("script");

	OK(mprotect(page, PAGE, PROT_NONE));
	pretend_to_unmap(page, PAGE);
	check_has_writer("script");
	CHECK_EQ(STUB_CALL(SYS_munmap, (uint64_t)page, PAGE), 0);
	check_has_no_writer("script");
}

FS_TEST(a_kept_mapping_is_a_writer_in_a_child_too)
{
	pid_t pid;

	find_mailbox();
	char *page = map_script("script");

	pretend_to_unmap(page, PAGE);
	SPAWN(pid)
		pause();
	CHECK_EQ(STUB_CALL(SYS_munmap, (uint64_t)page, PAGE), 0);
	check_has_writer("script");
	check_killable(pid);
	check_has_no_writer("script");
}

TEST(a_kept_mapping_is_not_lost_among_many_that_have_gone)
{
	find_mailbox();
	void *place = map_pages(1);

	pretend_to_unmap(map_script("script"), PAGE);
	for (int i = 0; i < 1100; i++) {
		int fd = OK(open(".", O_TMPFILE | O_RDWR, 0600));

		OK(mmap(place, PAGE, READ_WRITE, MAP_SHARED | MAP_FIXED, fd, 0));
		OK(close(fd));
	}
	check_has_writer("script");
}

FS_TEST(a_kept_mapping_for_reading_stands_in_the_way_of_a_write_lease)
{
	find_mailbox();
	int fd = create_file("file", "text"), other = OK(open("file", O_RDONLY));
	void *page = OK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, other, 0));

	OK(close(other));
	pretend_to_unmap(page, PAGE);
	FAILS(fcntl(fd, F_SETLEASE, F_WRLCK), EAGAIN);
	CHECK_EQ(STUB_CALL(SYS_munmap, (uint64_t)page, PAGE), 0);
	OK(fcntl(fd, F_SETLEASE, F_WRLCK));
}

static uint64_t count_attachments(int id)
{
	struct shmid_ds status;

	OK(shmctl(id, IPC_STAT, &status));
	return status.shm_nattch;
}

TEST(a_kept_segment_counts_as_attached)
{
	pid_t pid;

	find_mailbox();
	int id = OK(shmget(IPC_PRIVATE, PAGE, 0600));

	SPAWN(pid) {
		void *page = OK(shmat(id, NULL, SHM_RDONLY));

		pretend_to_unmap(page, PAGE);
		board->step = 1;
		await_step(2);
		CHECK_EQ(STUB_CALL(SYS_munmap, (uint64_t)page, PAGE), 0);
		fall_silent(3);
	}
	await_step(1);
	OK(shmat(id, NULL, 0));
	OK(shmctl(id, IPC_RMID, NULL));
	CHECK_EQ(count_attachments(id), 2);
	board->step = 2;
	await_step(3);
	CHECK_EQ(count_attachments(id), 1);
	check_killable(pid);
}

/* Were each segment waited for, this would outlast its time limit. */
TEST(a_silent_stub_that_has_detached_many_segments_does_not_hold_up_their_list)
{
	int ids[200];
	pid_t pid;

	find_mailbox();
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		ids[i] = OK(shmget(IPC_PRIVATE, PAGE, 0600));
	SPAWN(pid) {
		for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
			OK(shmdt(OK(shmat(ids[i], NULL, 0))));
		post((struct report){ REPORT_CALL, .nr = SYS_mremap,
				      .arg = { (uint64_t)map_pages(1), PAGE, PAGE,
					       MREMAP_MAYMOVE | MREMAP_FIXED, FREE_ADDRESS } });
		fall_silent(1);
	}
	await_step(1);
	CHECK_CONTAINS(read_file("/proc/sysvipc/shm"), format(" %d ", ids[ARRAY_SIZE(ids) - 1]));
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		CHECK_EQ(count_attachments(ids[i]), 1);
	check_killable(pid);
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		OK(shmctl(ids[i], IPC_RMID, NULL));
}

static int make_read_only(unsigned long flags)
{
	return mount(NULL, "m", NULL, MS_REMOUNT | MS_RDONLY | flags, NULL);
}

static char *map_in_new_mount(void)
{
	enter_mount_namespace();
	OK(mkdir("m", 0755));
	OK(mount("test", "m", "tmpfs", 0, NULL));
	return map_script("m/script");
}

TEST(a_mapping_that_has_gone_leaves_its_mount_free)
{
	OK(munmap(map_in_new_mount(), PAGE));
	OK(make_read_only(0));
	OK(umount("m"));
}

TEST(a_kept_mapping_keeps_its_mount_busy)
{
	find_mailbox();
	char *page = map_in_new_mount();

	pretend_to_unmap(page, PAGE);
	FAILS(make_read_only(MS_BIND), EBUSY);
	FAILS(umount("m"), EBUSY);
	OK(mount("m", "m", NULL, MS_BIND, NULL));
	FAILS(make_read_only(0), EBUSY);
	CHECK_EQ(STUB_CALL(SYS_munmap, (uint64_t)page, PAGE), 0);
	OK(make_read_only(0));
}

/* So a kept mapping gains nothing here. */
FS_TEST(a_store_through_a_mapping_leaves_a_file_set_id)
{
	char *page = map_script("script");
	struct stat status;

	OK(chmod("script", 06755));
	become_user(NOBODY);
	*page = '!';
	OK(munmap(page, PAGE));
	OK(stat("script", &status));
	CHECK_EQ(status.st_mode & ALLPERMS, 06755);
}

/* Nor does making a mapping executable from the stub. */
TEST(code_on_a_noexec_mount_can_be_run_from_a_copy)
{
	enter_mount_namespace();
	OK(mount("test", ".", "tmpfs", MS_NOEXEC, NULL));
	OK(chdir(getcwd(NULL, 0)));
	int fd = create_file("code", "\x6a\x2a\x58\xc3"); /* push $42; pop %rax; ret */
	void *copy = map_pages(1);

	FAILS(mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0), EPERM);
	OK(read(fd, copy, PAGE));
	OK(mprotect(copy, PAGE, PROT_READ | PROT_EXEC));
	CHECK_EQ(((int (*)(void))copy)(), 42);
}

/* Another user has the file open for writing, so the Sentry has a descriptor that could. */
static char *map_roots_file(void)
{
	find_mailbox();
	OK(mmap(NULL, PAGE, READ_WRITE, MAP_SHARED, create_file("file", "text"), 0));
	become_user(NOBODY);
	return OK(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, OK(open("file", O_RDONLY)), 0));
}

FS_TEST(a_mapping_for_reading_cannot_be_made_writable)
{
	CHECK_EQ(STUB_CALL(SYS_mprotect, (uint64_t)map_roots_file(), PAGE, READ_WRITE), -EACCES);
}

FS_TEST(the_sentry_cannot_be_made_to_write_through_a_kept_mapping)
{
	int memory = OK(open("/proc/self/mem", O_RDWR));
	char *page = map_roots_file();

	pretend_to_map(page, PAGE);
	FAILS(pwrite(memory, "!", 1, (off_t)page), EIO);
	syscall(SYS_read, OK(open("/dev/zero", O_RDONLY)), page, 1); /* whatever that answers */
	CHECK_STR(read_file("file"), "text");
}

TEST(a_file_is_mapped_only_as_it_was_ordered)
{
	find_mailbox();
	int fd = create_file("file", "text");
	const struct sys_args *order = post((struct report){
		REPORT_CALL, .nr = SYS_mmap, .arg = { 0, PAGE, PROT_READ, MAP_PRIVATE, fd } });

	CHECK_EQ(order->nr, SYS_mmap);
	for (size_t i = 0; i < SYSCALL_ARGS; i++) {
		struct sys_args changed = *order;

		changed.arg[i] ^= 2;
		CHECK_EQ(call_in_stub(&changed), -EPERM);
	}
	CHECK_EQ(call_in_stub(order), order->arg[0]);
	CHECK_EQ(call_in_stub(order), -EPERM);
}
