# SPDX-License-Identifier: GPL-2.0
"""The sos plugin of rdmadiag. It is installed into sos's own report/plugins package."""

import os
import shlex

from sos.report.plugins import IndependentPlugin, Plugin, PluginOpt  # type: ignore[import-untyped]

# "rdmadiag report" gives up on what is left after 300 seconds, and then writes its file.
REPORT_SECONDS = 360


class Rdmadiag(Plugin, IndependentPlugin):  # type: ignore[misc]
    """Collects the support bundle of rdmadiag, and as text what it says of failed queue pairs.

    Give sos_commands/rdmadiag/bundle.tar.gz of each host to "rdmadiag explain" to pair the two
    ends of each connection. Memory keys are masked unless the option "keys" is set.
    """

    short_desc = "RDMA flight recorder"

    plugin_name = "rdmadiag"
    plugin_timeout = REPORT_SECONDS + 120
    profiles = ("hardware", "network")
    commands = ("rdmadiag",)

    option_list = (
        PluginOpt("keys", default=False, desc="keep memory keys and raw driver contexts"),
    )

    def setup(self) -> None:
        # /proc/driver/ib_qpsnap, the saved snapshots and --json all hold raw contexts, which can
        # hold keys. So they reach the archive only within the bundle, which masks them.
        bundle = shlex.quote(os.path.join(self.get_cmd_output_path(), "bundle.tar.gz"))
        keys = " --keys" if self.get_option("keys") else ""
        self.add_cmd_output(
            f"rdmadiag report{keys} -o {bundle}",
            suggest_filename="rdmadiag_report",
            timeout=REPORT_SECONDS,
            priority=1,
        )
        self.add_cmd_output(f"rdmadiag explain {bundle}", suggest_filename="rdmadiag_explain")
        self.add_cmd_output(["rdmadiag snap status", "rdmadiag snap list", "rdmadiag mad"])
