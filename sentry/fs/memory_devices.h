/* null, zero, full, random and urandom. */
#pragma once

enum {
	MEMORY_MAJOR = 1,
	NULL_MINOR = 3,
	ZERO_MINOR = 5,
	FULL_MINOR = 7,
	RANDOM_MINOR = 8,
	URANDOM_MINOR = 9,
};

struct file;

/* The driver for MEMORY_MAJOR. */
int memory_device_open(struct file *f);
