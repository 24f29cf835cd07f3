from dataclasses import replace

import pytest

from inhouse.hardware.gpu import Holder
from inhouse.runtime.daemon.free_memory import given_back
from tests.hardware.hosts import host

GIB = 2**30


@pytest.mark.parametrize("holders", [(Holder(7, 18 * GIB), Holder(8, 2 * GIB)), ()])
def test_our_engine_s_memory_is_at_hand_and_another_program_s_is_not(holders):
    """By the driver's account where it gives one, and else by the plan's."""
    idle = host(64, [24])
    card = replace(idle.gpus[0], memory_free=3 * GIB, holders=holders)
    seen = given_back(replace(idle, gpus=(card,), ram_free=30 * GIB), {7: GIB}, {card.name: 19 * GIB})
    assert (seen.ram_free, seen.gpus[0].memory_free) == (31 * GIB, (21 if holders else 22) * GIB)
    assert seen.gpus[0].holders == holders[1:]


def test_no_more_is_given_back_than_there_is():
    idle = host(64, [24, 24]).idle()
    assert given_back(idle, {7: GIB}, {idle.gpus[0].name: 30 * GIB}) == idle
