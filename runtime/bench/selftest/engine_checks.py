"""The checks of a loaded engine."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass

import psutil

from inhouse.hardware.host import Host
from inhouse.hardware.units import in_units
from inhouse.models.metadata.gguf_file import ModelFile
from inhouse.models.profile import Sampling
from inhouse.runtime.bench.selftest.report import Finding, judged
from inhouse.runtime.bench.workloads import FEWEST_TOKENS, FILE, GREEDY, REPLIES, REPLY_TOKENS
from inhouse.serving.chat import Reply, Usage
from inhouse.serving.engines import probe
from inhouse.serving.engines.llama.client import LlamaServer
from inhouse.serving.engines.protocol import Chunk, Constraint, End, Engine
from inhouse.serving.engines.speed import MOST_EXPECTED
from inhouse.serving.generation.local_model import LocalModel
from inhouse.serving.grammar.gbnf import Grammar, literal
from inhouse.serving.planning.plan import Plan

CARD_PROMPT = 4096
"""The tokens of a prompt on a card. It is several of the blocks in which vLLM caches a hybrid model."""
CPU_PROMPT = 512
LEAST_SHARE = 0.5
"""The share of an estimated speed that must be reached."""
CANCEL_SECONDS = 5
ENDLESS = Constraint(Grammar().text(f"[a-z ]+ {literal(chr(1))}"))


@dataclass(frozen=True)
class EngineChecks:
    engine: Engine
    file: ModelFile
    plan: Plan
    before: Host
    """The host as it was before the engine started."""
    probe_host: Callable[[], Host]

    def by_name(self) -> Mapping[str, Callable[[], Awaitable[Finding]]]:
        """Return the checks in their order. Memory is last, when every buffer has been used."""
        return {
            "grammar": self.grammar,
            "answer": self.answer,
            "reading": self.reading,
            "cache": self.cache,
            "cancel": self.cancel,
            "speculation": self.speculation,
            "decoding": self.decoding,
            "memory": self.memory,
        }

    async def grammar(self) -> Finding:
        await probe.require_grammars(self.engine)
        return Finding("passed", "It keeps to a grammar.")

    async def answer(self) -> Finding:
        wrong = await probe.wrong_answer(self.engine, self.file.bos if self.file.adds_bos else "")
        return judged(not wrong, wrong or "It answers a known question.")

    async def reading(self) -> Finding:
        ids = await self._new_prompt()
        started = time.perf_counter()
        usage = await self._usage(ids)
        return _against(usage.new / (time.perf_counter() - started), self.plan.reading_speed)

    async def cache(self) -> Finding:
        ids = await self._new_prompt()
        await self._usage(ids)
        cached = (await self._usage([*ids, *ids[:8]])).cached
        detail = f"{cached:,} of {len(ids):,} tokens were not read again."
        return judged(4 * cached >= len(ids), detail, cached=cached, tokens=len(ids))

    async def cancel(self) -> Finding:
        """Leave a reply that would fill the context, and see that the engine's only slot is soon free again."""
        ids = await self.engine.tokenize(["Words: "])
        output = self.engine.generate(ids, Sampling(temperature=2), self.engine.context - len(ids) - 1, ENDLESS)
        async with aclosing(output):
            async for item in output:
                if isinstance(item, Chunk) and item.text:
                    break
        started = time.perf_counter()
        try:
            await asyncio.wait_for(self._usage(ids), CANCEL_SECONDS + REPLY_TOKENS / max(1, self.plan.speed))
        except TimeoutError:
            return Finding("failed", "It went on with a reply that had been cancelled.")
        seconds = time.perf_counter() - started
        return judged(True, f"It answered again {seconds:.2f} s after a reply was cancelled.", seconds=seconds)

    async def speculation(self) -> Finding:
        """Have it go on with new text if it has a head or a drafter, and otherwise copy text that it has read."""
        load = self.plan.load
        if not (load.draft or load.guesses):
            return Finding("skipped", "This launch guesses nothing ahead.")
        if not isinstance(self.engine, LlamaServer):
            return Finding("skipped", "This engine does not report its guesses with a reply.")
        start = FILE[: len(FILE) // 2]
        ids = await self.engine.tokenize([start if load.guesses else f"{FILE}\n{FILE}\n{start}"])
        with self.engine.process.explained():
            body = {"prompt": ids, "n_predict": REPLY_TOKENS, "temperature": 0}
            timings = (await self.engine.client.post("/completion", json=body)).json().get("timings", {})
        guessed = timings.get("draft_n", 0)
        right = timings.get("draft_n_accepted", 0)
        return judged(right > 0, f"{right} of {guessed} guessed tokens were right.", guessed=guessed, right=right)

    async def decoding(self) -> Finding:
        replies = LocalModel(self.engine, self.file).reply(REPLIES["block"])
        (usage,) = [item.usage async for item in replies if isinstance(item, Reply)]
        if usage.generated < FEWEST_TOKENS or not usage.decode_seconds:
            return Finding("skipped", "It wrote too little to be timed.")
        return _against(usage.generated / usage.decode_seconds, self.plan.speed, MOST_EXPECTED)

    async def memory(self) -> Finding:
        """Compare what the engine holds with the plan. A card that shares the RAM is counted in that."""
        plan = self.plan
        ram = sum(each.memory_info().rss for each in psutil.Process().children(recursive=True))
        figures = {"ram": ram, "planned_ram": plan.ram.used}
        parts = [f"{in_units(ram)} of RAM, where {in_units(plan.ram.used)} were planned"]
        fits = ram <= plan.ram.used + plan.ram.margin
        if budgets := [card.budget for card in plan.cards if not card.gpu.shares_ram]:
            taken = _free_on_cards(self.before) - _free_on_cards(self.probe_host())
            planned = sum(budget.used for budget in budgets)
            figures |= {"cards": taken, "planned_cards": planned}
            parts.insert(0, f"{in_units(max(0, taken))} of the GPU, where {in_units(planned)} were planned")
            fits = fits and taken <= planned + sum(budget.margin for budget in budgets)
        return judged(fits, f"It holds {', and '.join(parts)}.", **figures)

    async def _new_prompt(self) -> list[int]:
        length = min(CARD_PROMPT if self.plan.cards else CPU_PROMPT, self.engine.context // 2)
        return random.choices(await self.engine.tokenize([FILE]), k=length)

    async def _usage(self, ids: Sequence[int]) -> Usage:
        (usage,) = [item.usage async for item in self.engine.generate(ids, GREEDY, 1) if isinstance(item, End)]
        return usage


def _against(speed: float, estimate: float, most: float = math.inf) -> Finding:
    """Judge a speed against its estimate, of which no more than `most` is counted on. Without one, any will do."""
    detail = f"{speed:,.0f} tokens a second"
    if estimate:
        detail += f", where about {estimate:,.0f} were expected"
    return judged(speed >= LEAST_SHARE * min(estimate, most), f"{detail}.", speed=speed, estimate=estimate)


def _free_on_cards(host: Host) -> int:
    return sum(gpu.memory_free for gpu in host.gpus if not gpu.shares_ram)
