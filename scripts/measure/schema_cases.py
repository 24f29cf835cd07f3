"""Measure the schema compiler on a file of cases. From the top of the repository:

    .venv/bin/python -m scripts.measure.schema_cases CASES.jsonl [--engine] [--verbose]

Each line is {"id": ..., "schema": ..., "tests": [{"valid": true, "data": ...}, ...]}, as in JSONSchemaBench's
MaskBench. llguidance is the judge. --engine adds llama-server with smollm2-135m.
"""

import argparse
import asyncio
import json
import statistics
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inhouse.hardware.host import probe
from inhouse.models.catalog import lookup
from inhouse.runtime.config.paths import locate
from inhouse.runtime.config.settings import load
from inhouse.runtime.provisioning.provisioner import Provisioner
from inhouse.serving.engines.llama import process
from inhouse.serving.grammar.gbnf import Grammar
from inhouse.serving.grammar.schema import JsonRules, mismatch
from tests.models.recorded_progress import RecordedProgress
from tests.serving.grammar_judge import accepts, engine_accepts, engine_loads
from tests.serving.launches import on_one_core


@dataclass(frozen=True)
class Case:
    name: str
    schema: Any
    tests: list[dict[str, Any]]
    grammar: str
    seconds: float
    whole: bool


def compiled(line: str) -> Case:
    row = json.loads(line)
    grammar = Grammar()
    start = time.process_time()
    rules = JsonRules(grammar, row["schema"])
    text = grammar.text(rules.value(row["schema"]))
    return Case(row["id"], row["schema"], row["tests"], text, time.process_time() - start, not rules.exhausted)


def layouts(data: object) -> list[str]:
    """Return `data` as JSON in three layouts: as given, indented, and compact in ASCII with its keys reversed."""
    text = json.dumps(data, ensure_ascii=False)
    backwards = json.loads(text, object_pairs_hook=lambda pairs: dict(reversed(pairs)))
    return [text, json.dumps(data, indent=4), json.dumps(backwards, separators=(",", ":"))]


def judge(cases: list[Case], verbose: bool) -> bool:
    counts: Counter[str] = Counter()
    for case in cases:
        for test in case.tests:
            texts = layouts(test["data"])
            fault = mismatch(case.schema, test["data"])
            if test["valid"]:
                right = all(accepts(case.grammar, text) for text in texts)
                counts.update(valid=1, accepted=right, passed=not fault)
            else:
                right = not accepts(case.grammar, texts[0])
                counts.update(invalid=1, refused=right, caught=right or bool(fault))
            if not right and (verbose or test["valid"]):
                print(f"{case.name}: {'refused a valid value' if test['valid'] else f'allowed: {fault[-150:]}'}")
    times = [case.seconds * 1000 for case in cases]
    sizes = [len(case.grammar) for case in cases]
    print(f"{len(cases)} schemas compiled: median {statistics.median(times):.1f} ms, slowest {max(times):.1f} ms")
    print(f"Past the limit on size: {sum(not case.whole for case in cases)}")
    print(f"Grammar: median {statistics.median(sizes):,.0f} characters, largest {max(sizes):,}")
    print("Valid: {valid}; the grammar accepts {accepted}, validation passes {passed}".format_map(counts))
    print("Invalid: {invalid}; the grammar refuses {refused}, with validation {caught}".format_map(counts))
    return counts["accepted"] == counts["passed"] == counts["valid"]


async def try_engine(cases: list[Case]) -> bool:
    paths = locate()
    provisioner = Provisioner(paths, load(paths.settings), probe(), RecordedProgress())
    options = on_one_core(provisioner.model(lookup("smollm2-135m")), 256)
    async with process.serve(provisioner.engine(), options) as engine:
        failed = [case.name for case in cases if not await engine_loads(engine, case.grammar)]
        print(f"llama-server loads {len(cases) - len(failed)} of {len(cases)}", *failed)
        counts: Counter[str] = Counter()
        for case in cases:
            for test in case.tests:
                accepted = await engine_accepts(engine, case.grammar, layouts(test["data"])[0])
                counts.update({"valid": 1, "accepted": accepted} if test["valid"] else {"refused": not accepted})
                if test["valid"] and not accepted:
                    print(f"{case.name}: llama-server refused a valid value")
        print("llama-server accepts {accepted} valid instances, and refuses {refused} invalid ones".format_map(counts))
    return not failed and counts["accepted"] == counts["valid"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--engine", action="store_true", help="also have llama-server judge every case")
    parser.add_argument("--verbose", action="store_true", help="list the invalid instances that the grammar allows")
    arguments = parser.parse_args()
    with arguments.cases.open(encoding="utf-8") as lines:
        cases = [compiled(line) for line in lines if line.strip()]
    passed = judge(cases, arguments.verbose)
    if arguments.engine:
        passed &= asyncio.run(try_engine(cases))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
