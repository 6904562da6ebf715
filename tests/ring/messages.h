/* SPDX-License-Identifier: GPL-2.0 */
/* Defined in messages.rs. */

#include <linux/types.h>

void prf_test_formats(void);
void prf_test_pointer(const void *buffer);
void prf_test_text(const char *text, size_t length);
void prf_test_storm(u32 id, u64 checksum, const char *text, size_t length);
