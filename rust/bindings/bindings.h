/* SPDX-License-Identifier: GPL-2.0 */
/* Input to bindgen: the shims, and through them the headers. */

#include "../helpers/helpers.c"
