/* Included ahead of every file of the Sentry by the build. */
#pragma once

#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* sync/heap.c alone reaches the allocator, through the compiler's built-in names. */
#pragma GCC poison malloc calloc realloc strdup strndup asprintf /* uncharged: use heap_alloc */
#pragma GCC poison strcpy strcat sprintf                         /* unbounded: use struct writer */
#pragma GCC poison pthread_exit                                  /* would skip SCOPED releases */
#pragma GCC poison system popen getenv                           /* the Sentry has no such world */
