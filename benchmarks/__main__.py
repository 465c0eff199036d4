"""The entry point: ``python -m benchmarks QUESTION [options]``."""

import argparse
import ast
import importlib
import os
import sys
import tempfile
from pathlib import Path

from .helpers import options


def questions() -> dict[str, str]:
    """Return the first line of each question's docstring. Nothing is imported for it."""
    summaries = {}
    for path in sorted(Path(__file__).with_name("questions").glob("[a-z]*.py")):
        docstring = ast.get_docstring(ast.parse(path.read_text("utf-8"))) or ""
        summaries[path.stem] = docstring.partition("\n")[0]
    return summaries


def answer(question: str, arguments: list[str]) -> None:
    module = importlib.import_module(f"{__package__}.questions.{question}")
    with tempfile.TemporaryDirectory() as scratch:
        if options.is_toy():
            arguments = [word.format(scratch=scratch) for word in module.TOY.split()] + arguments
        sys.argv = [f"python -m benchmarks {question}", *arguments]
        module.main()


def main() -> None:
    known = questions()
    listing = "\n".join(f"  {name:<15} {summary}" for name, summary in known.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Answer one question. Pass --help after its name for its own options.",
        epilog=f"questions:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
        allow_abbrev=False,
    )
    parser.add_argument("question", nargs="?", choices=known, metavar="QUESTION")
    parser.add_argument("--folder", help="the data, in place of SKDA_DATA; see docs/datasets.md")
    parser.add_argument(
        "--toy", action="store_true", help="tiny sizes, which measure nothing; alone, run them all"
    )
    arguments, others = parser.parse_known_args()
    if arguments.question is None and not arguments.toy:
        parser.print_help()
        return
    if arguments.folder:
        os.environ["SKDA_DATA"] = arguments.folder
    if arguments.toy:
        os.environ[options.TOY] = "1"
    try:
        for question in [arguments.question] if arguments.question else known:
            if arguments.question is None:
                print(f"\n=== {question} ===", flush=True)
            answer(question, others)
    except OSError as error:
        sys.exit(
            f"error: {error}\nThe data are read from {options.data_folder()}, which --folder or "
            "SKDA_DATA sets. docs/datasets.md says which of them you can fetch."
        )


if __name__ == "__main__":
    main()
