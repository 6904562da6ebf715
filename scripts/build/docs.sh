#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Build the manual as HTML. A warning is an error. Runs in the Debian root.
#
# usage: docs.sh [DIR]

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

html=${1:-$OUT/html}
# Sphinx warns only about the pages that it reads, so it reads them all.
sphinx-build -q -W --keep-going -E -d "$OUT/doctrees" -b html "$TOP/Documentation" "$html"
say "The manual is $html/index.html"
