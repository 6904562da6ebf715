# SPDX-License-Identifier: GPL-2.0
"""Sphinx settings for the manual on its own. In a kernel tree, the kernel's apply."""

project = "rdmadiag"
highlight_language = "none"
html_show_copyright = False
html_copy_source = False
html_theme_options = {"page_width": "70em"}
