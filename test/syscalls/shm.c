/* System V shared memory. */
#include <sys/shm.h>

#include "test/syscalls/harness.h"

static struct shmid_ds status_of(int id)
{
	struct shmid_ds ds;

	OK(shmctl(id, IPC_STAT, &ds));
	return ds;
}

TEST(shmget_finds_segments_by_key)
{
	key_t key = getpid();

	FAILS(shmget(key, PAGE, 0600), ENOENT);
	FAILS(shmget(key, 0, IPC_CREAT | 0600), EINVAL);
	int id = OK(shmget(key, 100, IPC_CREAT | 0600));

	CHECK_EQ(shmget(key, 0, 0), id);
	FAILS(shmget(key, 101, 0), EINVAL);
	FAILS(shmget(key, 100, IPC_CREAT | IPC_EXCL), EEXIST);
	CHECK_EQ(status_of(id).shm_segsz, 100);
	CHECK_EQ(status_of(id).shm_cpid, getpid());
	OK(shmctl(id, IPC_RMID, NULL));
	FAILS(shmat(id, NULL, 0), EINVAL);
}

TEST(a_removed_segment_lasts_until_it_is_detached)
{
	int id = OK(shmget(IPC_PRIVATE, PAGE, 0600));
	char *memory = OK(shmat(id, NULL, 0));

	OK(shmctl(id, IPC_RMID, NULL));
	EXITS_WITH(0) {
		CHECK_EQ(status_of(id).shm_nattch, 2);
		*(char *)OK(shmat(id, NULL, 0)) = 'x';
	}
	CHECK_EQ(*memory, 'x');
	CHECK_EQ(status_of(id).shm_nattch, 1);
	CHECK_EQ(status_of(id).shm_perm.mode, SHM_DEST | 0600);
	CHECK_CONTAINS(read_file("/proc/self/maps"), "/SYSV00000000 (deleted)");
	FAILS(shmdt(memory + 1), EINVAL);
	OK(shmdt(memory));
	FAILS(shmdt(memory), EINVAL);
	FAILS(shmctl(id, IPC_RMID, NULL), EINVAL);
}

TEST(shmat_places_and_protects_as_asked)
{
	int id = OK(shmget(IPC_PRIVATE, 3 * PAGE, 0600));
	char *place = map_pages(3), *read_only = OK(shmat(id, NULL, SHM_RDONLY));

	OK(shmctl(id, IPC_RMID, NULL));
	FAILS(mprotect(read_only, PAGE, PROT_WRITE), EACCES);
	FAILS(shmat(id, place, 0), EINVAL);
	FAILS(shmat(id, place + 1, SHM_REMAP), EINVAL);
	FAILS(shmat(id, NULL, SHM_REMAP), EINVAL);
	CHECK_EQ(shmat(id, place + 1, SHM_REMAP | SHM_RND), place);
	place[PAGE] = 'x';
	CHECK_EQ(read_only[PAGE], 'x');
	OK(munmap(place + PAGE, PAGE));
	OK(shmdt(place));
	FAILS(msync(place + 2 * PAGE, PAGE, MS_ASYNC), ENOMEM);
}

TEST(segments_have_owners_and_modes)
{
	int id = OK(shmget(IPC_PRIVATE, PAGE, 0600));
	struct shmid_ds ds = status_of(id);

	ds.shm_perm.mode = 0604;
	OK(shmctl(id, IPC_SET, &ds));
	OK(shmctl(id, SHM_LOCK, NULL));
	CHECK_EQ(status_of(id).shm_perm.mode, SHM_LOCKED | 0604);
	EXITS_WITH(0) {
		become_user(NOBODY);
		FAILS(shmat(id, NULL, 0), EACCES);
		OK(shmat(id, NULL, SHM_RDONLY));
		FAILS(shmctl(id, IPC_RMID, NULL), EPERM);
		FAILS(shmctl(id, SHM_UNLOCK, NULL), EPERM);
	}
	FAILS(shmctl(id, IPC_STAT, BAD_POINTER), EFAULT);
	OK(shmctl(id, IPC_RMID, NULL));
}

TEST(segments_can_be_listed)
{
	int id = OK(shmget(IPC_PRIVATE, 5 * PAGE, 0600));
	struct shm_info info;
	struct shmid_ds ds;
	int index = OK(shmctl(0, SHM_INFO, (struct shmid_ds *)&info));

	CHECK(info.used_ids >= 1 && info.shm_tot >= 5);
	while (index >= 0 && shmctl(index, SHM_STAT, &ds) != id)
		index--;
	CHECK_GE(index, 0);
	CHECK_CONTAINS(read_file("/proc/sysvipc/shm"), format(" %10d   600 ", id));
	OK(shmctl(id, IPC_RMID, NULL));
}
