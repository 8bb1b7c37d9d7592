"""The paper recipe's settings, and Markdown tables, for the studies that use both."""

from collections.abc import Iterable, Sequence

PAPER = {"preset": "paper"}
SHARES_KEPT = (1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4, "all")


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def both_aucs(figures: dict[str, float]) -> str:
    return f"{figures['auc_per_patient']:.3f} / {figures['auc_pooled']:.3f}"
