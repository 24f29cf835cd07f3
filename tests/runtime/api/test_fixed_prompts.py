"""Which requests get a saved state."""

from inhouse.runtime.api.fixed_prompts import FixedPrompts
from inhouse.serving.chat import Message, Request
from tests.serving.examples import READ

RULES = "Be careful. " * 200


def request(*system, tools=()):
    return Request((*(Message("system", text) for text in system), Message("user", "Go.")), tools)


def test_only_long_system_messages_are_fixed():
    marked = [FixedPrompts().marked(request(*system)) for system in ([RULES, "In /src."], ["Be brief."], [])]
    assert [each.fixed for each in marked] == [2, 0, 0]


def test_a_client_whose_system_text_keeps_changing_gets_no_more_states_unless_one_comes_again():
    prompts = FixedPrompts()
    assert [prompts.marked(request(f"{RULES}It is 12:0{n}.")).fixed for n in (*range(6), 5)] == [1, 1, 1, 1, 0, 0, 1]
    assert prompts.marked(request(RULES, tools=(READ,))).fixed == 1
