"""TAPS on one window of a T2, through onnxruntime."""

import os
from functools import lru_cache
from pathlib import Path
from threading import Lock

import numpy as np

from prostate_da.segmentation.weights import read_weights

# What the network was trained on, as (slice, row, column). Its file takes no other shape.
WINDOW_SHAPE = (32, 128, 128)
WINDOW_SPACING_MM = (3.0, 0.8, 0.8)
_loading = Lock()


class Network:
    """Threads may share it. It takes one window at a time, as each needs 600 MB."""

    def __init__(self, cache: Path):
        weights = read_weights(cache)
        # Unless this is set before the import, onnxruntime reports its use to Microsoft.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
        from joblib import cpu_count

        onnxruntime.disable_telemetry_events()  # For the builds that ignore the variable.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cpu_count()  # Its own count ignores a job's limits.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Memory is reused within a window, and given back after it.
        options.enable_mem_pattern = False
        self._run_options = onnxruntime.RunOptions()
        self._run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._turn = Lock()

    def log_odds(self, window: np.ndarray) -> np.ndarray:
        """Of prostate, for a window whose axes run towards superior, posterior and left.

        As in training, 0 stands for no signal, and the other values are z-scored.
        """
        values = window[window != 0].astype(float)
        z_scores = np.where(window != 0, (window - values.mean()) / values.std(), 0)
        in_ras = np.ascontiguousarray(z_scores[:, ::-1, ::-1].T, np.float32)
        with self._turn:
            (output,) = self._session.run(None, {"input": in_ras[None, None]}, self._run_options)
        return output[0, 0].T[:, ::-1, ::-1]


def shared_network(cache: Path) -> Network:
    """One for the whole process."""
    with _loading:
        return _network(cache)


_network = lru_cache(maxsize=1)(Network)
