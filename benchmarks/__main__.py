"""Print the ratio of each benchmark to its peer, as one Markdown table."""

from argparse import ArgumentParser
from importlib import import_module

from benchmarks.timing import show

USUAL = ("resampling", "texture", "matching", "aligners", "intervals", "pipeline", "predict")
ON_REQUEST = ("scale", "large_exam", "segmentation")


def main() -> None:
    known = f"{', '.join(USUAL)}, and only if named, {', '.join(ON_REQUEST)}"
    parser = ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=USUAL, help=known)
    names = parser.parse_args().names
    if unknown := set(names) - {*USUAL, *ON_REQUEST}:
        parser.error(f"there is no benchmark {min(unknown)}; there are {known}")
    show(row for name in names for row in import_module(f"benchmarks.{name}").measure())


if __name__ == "__main__":
    main()
