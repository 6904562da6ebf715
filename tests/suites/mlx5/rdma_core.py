# SPDX-License-Identifier: GPL-2.0
"""Some of rdma-core's own tests. Both of their ends are on mlx5_0."""

import unittest

from args_parser import parser
from lib.ktap import cases, equal

TESTS = {
    "atomic.AtomicTest": "atomic_cmp_and_swap atomic_fetch_and_add atomic_invalid_qp_access "
    "atomic_invalid_mr_access atomic_non_aligned_addr atomic_invalid_lkey atomic_invalid_rkey",
    "cq.CQTest": "resize_cq",
    "cq_events.CqEventsTestCase": "cq_events_rc cq_events_ud",
    "mlx5_dc.DCTest": "dc_rdma_write dc_send dc_atomic",
    "qpex.QpExTestCase": "qp_ex_ud_send_imm qp_ex_ud_zero_size qp_ex_rc_send_imm "
    "qp_ex_rc_rdma_write_imm qp_ex_rc_rdma_write_zero_length qp_ex_rc_rdma_read_zero_size",
    "srq.SrqTestCase": "rc_srq_traffic",
}


@cases({name: (group,) for group, names in TESTS.items() for name in names.split()})
def rdma_core(name, group):
    parser.args = {"dev": "mlx5_0", "port": 1, "gid": 0, "verbosity": None}
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromName(f"tests.test_{group}.test_{name}").run(result)
    problems = result.errors + result.failures + result.skipped
    assert not problems, "\n".join(text for _, text in problems)
    equal(result.testsRun, 1)
