/* Writing an address space's private pages to a snapshot, for this directory only. */
#pragma once

#include "sentry/mm/object.h"

/* Pages that lie in the file one after another, as they did in memory. Holes there are zeroes. */
struct extent {
	struct grange range;
	uint64_t offset;
};

struct page_writer {
	struct saver *saver;
	struct mm *mm;
	int pagemap, file, number; /* the file is made for the first page */
	uint64_t size;
	uint64_t *entries;
	uint8_t *bytes;
	struct extent open; /* that may still grow */
};

MUST_USE int page_writer_init(struct page_writer *w, struct saver *s, struct mm *mm,
			      struct stub *stub);
void page_writer_drop(struct page_writer *w);

/* Adds each extent to the record, as its length in pages and its distance from the one before. */
MUST_USE int save_pages(struct page_writer *w, const struct mapping *m);
