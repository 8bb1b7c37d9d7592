"""Draws and folds, side by side."""

from collections.abc import Callable, Iterable

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController


def map_on_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Each task gets one BLAS and OpenMP thread, so that any machine gives the same bits."""
    pools = ThreadpoolController()

    def task(item: Item) -> Result:
        pools.limit(limits=1, user_api="openmp")  # OpenMP keeps a limit for each thread.
        return function(item)

    with pools.limit(limits=1):
        return Parallel(n_jobs=-1, backend="threading")(map(delayed(task), items))
