#include "sentry/control/transfer.h"

enum {
	ERRNO_MAX = 4095,
	NANOSECONDS = 1000000000,
};

void transfer_encode(struct writer *w, const struct transfer_record *record)
{
	WRITE(w, &record->head);
	writer_string(w, record->name ?: "");
	writer_string(w, record->text ?: "");
	if (record->data.left)
		writer_bytes(w, record->data.at, record->data.left);
}

static bool is_component(const char *name)
{
	return *name && strlen(name) <= NAME_MAX && !strchr(name, '/') && strcmp(name, ".") != 0 &&
	       strcmp(name, "..") != 0;
}

static bool makes_sense(const struct transfer_record *r)
{
	switch (r->head.kind) {
	case TRANSFER_OUT:
	case TRANSFER_DIFF:
	case TRANSFER_LEAVE:
		return true;
	case TRANSFER_IN:
		return is_component(r->name) || !strcmp(r->name, ".");
	case TRANSFER_DIRECTORY:
	case TRANSFER_FILE:
	case TRANSFER_LINK:
	case TRANSFER_SPECIAL:
		return is_component(r->name) && r->head.number >= 0 && r->head.mtime_nsec >= 0 &&
		       r->head.mtime_nsec < NANOSECONDS;
	case TRANSFER_DATA:
		return r->head.number >= 0;
	case TRANSFER_CHANGE:
		return strlen(r->name) == 1 && strchr("ACD", *r->name);
	case TRANSFER_END:
		return r->head.number <= 0 && r->head.number >= -ERRNO_MAX;
	default:
		return false;
	}
}

int transfer_decode(struct reader bytes, struct transfer_record *ret)
{
	struct transfer_record record;

	TRY(READ(&bytes, &record.head));
	TRY(reader_string(&bytes, &record.name));
	TRY(reader_string(&bytes, &record.text));
	record.data = bytes;
	record.head.mode &= TRANSFER_MODES;
	if (!makes_sense(&record) || strlen(record.text) >= PATH_MAX)
		return -EBADMSG;
	*ret = record;
	return 0;
}

struct transfer_head transfer_item(mode_t mode, int64_t size, int64_t sec, int64_t nsec)
{
	enum transfer_kind kind = S_ISDIR(mode)   ? TRANSFER_DIRECTORY
				  : S_ISREG(mode) ? TRANSFER_FILE
				  : S_ISLNK(mode) ? TRANSFER_LINK
						  : TRANSFER_SPECIAL;

	return (struct transfer_head){ kind, mode & TRANSFER_MODES, size, sec, nsec };
}

bool transfer_data_fits(const struct transfer_head *file, const struct transfer_record *data)
{
	return file->kind == TRANSFER_FILE && data->head.number <= file->number &&
	       data->data.left <= (uint64_t)(file->number - data->head.number);
}
