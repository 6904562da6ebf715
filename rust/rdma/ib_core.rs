// SPDX-License-Identifier: GPL-2.0

//! Whether the loaded RDMA core is the one that the kernel's headers describe.

use kernel::prelude::*;

/// Fails, and logs why, if it is not. A module calls this before anything else.
///
/// MLNX_OFED and DOCA replace `ib_core` with a build whose structures are laid out differently.
/// Without `CONFIG_MODVERSIONS`, the module loader does not notice.
pub fn check(module: &CStr) -> Result {
    if support::module::is_out_of_tree(c"ib_core") {
        pr_err!(
            "{} does not load: it was built for the kernel's own ib_core, and the loaded one is \
             out of tree, as from MLNX_OFED or DOCA\n",
            module
        );
        return Err(ENOEXEC);
    }
    Ok(())
}
