#include "runtime/policy/links.h"

#include <fcntl.h>
#include <fts.h>

void links_identify(struct arena *a, const char *folder, access_place place, struct plan *plan)
{
	char *const tops[] = { (char *)folder, NULL };
	FTS *walk = fts_open(tops, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
	struct statx st;

	if (!walk)
		return;
	for (const FTSENT *entry; (entry = fts_read(walk));) {
		if (entry->fts_info != FTS_D && entry->fts_info != FTS_DP &&
		    statx(AT_FDCWD, entry->fts_path, AT_SYMLINK_NOFOLLOW,
			  STATX_TYPE | STATX_NLINK | STATX_INO | STATX_BTIME, &st) == 0 &&
		    !S_ISDIR(st.stx_mode) && st.stx_nlink > 1)
			ARENA_APPEND(a, plan->identities, access_identity_of(&st, place | 1));
	}
	fts_close(walk);
}
