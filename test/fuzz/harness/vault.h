/* For one file of a program: a vault whose every secret is SECRET, and no recorder. */
#pragma once

#include "gofer/message.h"
#include "gofer/proto/vault.h"

#define SECRET "sk-0123456789"

/* The audit client would bring in the real ones of the two below. */
int message_try_send(int socket, const void *bytes, size_t len, const int *fds, size_t count)
{
	return -EPIPE;
}

int message_send(int socket, const void *bytes, size_t len, const int *fds, size_t count)
{
	return 0;
}

ssize_t message_receive(int socket, void *bytes, size_t capacity, int *fd)
{
	*(struct vault_answer *)bytes = (struct vault_answer){ 0, SECRET };
	return (ssize_t)(offsetof(struct vault_answer, value) + strlen(SECRET));
}
