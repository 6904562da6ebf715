# SPDX-License-Identifier: GPL-2.0
"""Clusters that are made up from a seed, and know what went wrong in them."""
