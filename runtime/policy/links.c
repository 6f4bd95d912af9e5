#include "runtime/policy/links.h"

#include <fcntl.h>
#include <fts.h>

linked_files links_below(struct arena *a, const char *top)
{
	char *const tops[] = { (char *)top, NULL };
	FTS *walk = fts_open(tops, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
	linked_files found = { 0 };
	struct statx st;

	if (!walk)
		return found;
	for (const FTSENT *entry; (entry = fts_read(walk));) {
		if (entry->fts_info != FTS_D && entry->fts_info != FTS_DP &&
		    statx(AT_FDCWD, entry->fts_path, AT_SYMLINK_NOFOLLOW,
			  STATX_TYPE | STATX_NLINK | STATX_INO | STATX_BTIME, &st) == 0 &&
		    !S_ISDIR(st.stx_mode) && st.stx_nlink > 1)
			ARENA_APPEND(a, found,
				     (struct linked_file){ arena_printf(a, "%s", entry->fts_path),
							   access_identity_of(&st, 0) });
	}
	fts_close(walk);
	return found;
}
