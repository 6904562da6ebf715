# SPDX-License-Identifier: GPL-2.0
"""What a build offers to its users, as lines of text that can be compared with a release's."""
