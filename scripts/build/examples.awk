# SPDX-License-Identifier: GPL-2.0
# Make one crate of the code blocks in the doc comments of Rust files, since Kbuild has doctests
# for the kernel crate alone. Each block becomes a module that is named after its file and line.

BEGIN {
	print "//! The examples in the doc comments."
	print "#![allow(dead_code)]"
	print "use kernel::prelude::*;"
	# param! needs a module.
	print "module! { type: Examples, name: \"examples\", license: \"GPL\", }"
	print "struct Examples;"
	print "impl kernel::Module for Examples {"
	print "    fn init(_: &'static ThisModule) -> Result<Self> { Ok(Self) }"
	print "}"
}

!sub(/^ *\/\/[\/!] ?/, "") { next }

/^```/ {
	name = FILENAME
	gsub(/^.*\/rust\/|\.rs$/, "", name)
	gsub(/\//, "_", name)
	inside = !inside
	print inside ? "mod " name "_" FNR " {" : "}"
	next
}

inside
