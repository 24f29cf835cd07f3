import asyncio

from inhouse.serving.chat import Usage
from inhouse.serving.engine import End
from inhouse.serving.speed import Timed, complaint
from tests.serving.examples import collected


class Writing:
    async def generate(self, ids, sampling, max_tokens, constraint):
        yield End(Usage(generated=max_tokens, decode_seconds=10), cut_off=False)


def test_a_build_is_reported_until_it_has_once_been_quick_enough(tmp_path):
    record = tmp_path / "speeds/one.json"

    def after(tokens):
        asyncio.run(collected(Timed(Writing(), record, "The engine", 30).generate([], None, tokens)))
        return complaint(record)

    assert after(3) == ""
    assert "at best written 2.0 tokens a second, where this hardware should give about 30" in after(20)
    assert (after(100), after(20)) == ("", "")
    record.write_text("[")
    assert complaint(record) == ""
