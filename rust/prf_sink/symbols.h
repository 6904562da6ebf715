/* SPDX-License-Identifier: GPL-2.0 */
/* What prf_sink::export!() defines. Rust cannot export a symbol itself. */

extern bool sdpprf_enabled;
EXPORT_SYMBOL_GPL(sdpprf_enabled);

u16 sdpprf_register(const void *description);
EXPORT_SYMBOL_GPL(sdpprf_register);

void sdpprf_put_values(u64 subject, u64 ports, const void *values, size_t count);
EXPORT_SYMBOL_GPL(sdpprf_put_values);

void sdpprf_put_on_cpu(u64 subject, u64 ports, u32 cpu, u64 b, u64 c, u64 d, u64 a);
void sdpprf_put_list(struct sdpprf_site *site, u64 ports, const void *buffer,
		     const char *format, va_list *list);
void sdpprf_put_first_list(struct sdpprf_quick_site *site, u64 ports, const void *buffer,
			   const char *format, va_list *list);
