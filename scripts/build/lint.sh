#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Run every linter, with an "ok" or "not ok" line for each. Runs in the Debian root.
# With --fix, reformat the source instead.

# The linters are called by name, from the loop at the end.
# shellcheck disable=SC2317,SC2119,SC2120

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../lib.sh"

RUFF_VERSION=0.17.8
RUFF=$CACHE/ruff/bin/ruff
CRATES=(
	rust/{bindings,support,rdma,observe,prf,prf_sink}/lib.rs
	rust/{pingd/pingd,sdpprf/sdpprf,qpsnap/qpsnap,madstat/madstat}.rs
	rust/kunit/kunit.rs samples/*.rs tests/fixtures/ring/*.rs
)
PACKAGES=(rust/ring/Cargo.toml tools/Cargo.toml tests/fixtures/mlx5/Cargo.toml)

# sources PATTERN...: the checkout's files with such names.
sources() {
	local pattern

	for pattern; do
		find . \( -name .git -o -path ./build -o -name target \) -prune -o \
			-type f -name "$pattern" ! -name '*.mod.c' ! -name generated.rs -printf '%P\n'
	done
}

# rustfmt_all [--check]
rustfmt_all() {
	local package

	rustfmt "$@" "${CRATES[@]}"
	for package in "${PACKAGES[@]}"; do
		cargo fmt --manifest-path "$package" -- "$@"
	done
}

# With CLIPPY=1, Kbuild compiles the examples in the doc comments too.
clippy_modules() {
	scripts/build/kbuild.sh "$TOP" "$OUT/clippy-$KERNEL_SERIES" CLIPPY=1 KRUSTFLAGS=-Dwarnings KCFLAGS=-Werror
}

clippy_host() {
	local package

	for package in "${PACKAGES[@]}"; do
		cargo clippy --manifest-path "$package" --locked --release --all-targets --all-features \
			-- -D warnings
	done
}

checkpatch() {
	sources '*.[ch]' | xargs "$KERNEL/source/scripts/checkpatch.pl" --no-tree --quiet --file
}

shell() {
	{ sources '*.sh' && echo .ci/run; } | xargs shellcheck --external-sources
}

python() {
	"$RUFF" check --no-cache .
	"$RUFF" format --no-cache --check .
	mypy --strict --cache-dir="$OUT/mypy" tools/sos/*.py
}

manual() {
	scripts/build/docs.sh
}

licences() {
	local missing

	missing=$(sources '*.rs' '*.[ch]' '*.sh' '*.py' '*.md' '*.rst' '*.toml' 'K[bc]*' Makefile |
		xargs grep -L 'SPDX-License-Identifier: GPL-2.0' || true)
	[ -z "$missing" ] || die "no SPDX line in: $missing"
}

cd "$TOP"
step "$CACHE/ruff.done" "$RUFF_VERSION" "Installing ruff" \
	pip install --upgrade --target "$CACHE/ruff" "ruff==$RUFF_VERSION"

if [ "${1-}" = --fix ]; then
	rustfmt_all
	"$RUFF" check --no-cache --select I --fix .
	exec "$RUFF" format --no-cache .
fi

failed=0
for linter in "rustfmt_all --check" clippy_modules clippy_host checkpatch shell python manual licences; do
	name=${linter%% *}
	# A subshell that is not a condition, so that any failing command ends the linter.
	set +e
	# shellcheck disable=SC2086
	(set -e && progress "Linting: $name" "$OUT/lint-$name.log" $linter)
	status=$?
	set -e
	[ "$status" = 0 ] || {
		failed=1
		printf 'not '
	}
	echo "ok - lint $name"
done
exit "$failed"
