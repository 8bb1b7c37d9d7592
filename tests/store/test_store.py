import gc
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from prostate_da.store.cache import StoredExam


def test_threads_can_read_tables_while_garbage_is_collected(tmp_path):
    np.save(tmp_path / "exam.npy", np.arange(3))
    exam = StoredExam("a", "a", "3T", tmp_path / "exam.npz", (), 3, 1.0, {}, None, [])

    def read(depth):
        return read(depth - 1) if depth else sum(exam.table()[2] for _ in range(250))

    def let_another_thread_run(phase, info):
        time.sleep(1e-5)

    thresholds = gc.get_threshold()
    gc.callbacks.append(let_another_thread_run)
    gc.set_threshold(2, 10**6, 10**6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(read, range(4))) == [500] * 4
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(let_another_thread_run)
