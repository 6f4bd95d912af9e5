#include "lib/certificates.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/fd.h"

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"
#define BASE64_LINES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/= \t\r\n"
#define BUNDLE_SIZE_MAX MIB(4)

const char *const certificate_bundles[] = {
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
	NULL,
};

int certificates_read(struct arena *a, const char *path, const char **ret)
{
	struct stat st;
	char *text;

	TRY(errno_result(stat(path, &st)));
	if (!S_ISREG(st.st_mode))
		return -EINVAL;
	SCOPED(fd) int fd = (int)TRY(errno_result(open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)));

	TRY(arena_read(a, fd, BUNDLE_SIZE_MAX, &text));
	*ret = text;
	return 0;
}

const char *certificates_of_host(struct arena *a)
{
	const char *text = "";

	for (const char *const *path = certificate_bundles; *path; path++) {
		if (certificates_read(a, *path, &text) == 0)
			break;
	}
	return text;
}

bool certificates_next(const char **text, struct reader *block, struct reader *base64)
{
	for (const char *begin; (begin = strstr(*text, BEGIN));) {
		const char *lines = begin + strlen(BEGIN);

		*text = lines + strspn(lines, BASE64_LINES);
		if (!strncmp(*text, END, strlen(END))) {
			*base64 = reader_of(lines, (size_t)(*text - lines));
			*block = reader_of(begin, strlen(BEGIN) + base64->left + strlen(END));
			return true;
		}
	}
	return false;
}
