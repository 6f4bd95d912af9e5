/* Making a file or a name, which starts as the gofer's and is then given to its maker. */
#pragma once

/* Before the filter is installed. */
void create_init(void);
