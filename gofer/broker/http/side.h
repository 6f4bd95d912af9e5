/* The two ends of a connection that the broker reads. */
#pragma once

enum side {
	SIDE_GUEST,
	SIDE_SERVER,
	SIDE_COUNT
};
