import gc
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from prostate_da.store.cache import LabelledExam


def test_threads_can_read_tables_while_garbage_is_collected(tmp_path):
    np.savez(tmp_path / "exam.npz", labels=np.arange(3))
    exam = LabelledExam(None, tmp_path / "exam.npz", 0, [])

    def read(depth):
        return read(depth - 1) if depth else sum(exam.labels()[2] for _ in range(100))

    def let_another_thread_run(phase, info):
        time.sleep(1e-5)

    thresholds = gc.get_threshold()
    gc.callbacks.append(let_another_thread_run)
    gc.set_threshold(2, 10**6, 10**6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(read, range(4))) == [200] * 4
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(let_another_thread_run)
