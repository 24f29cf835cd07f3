from inhouse.serving.chat import Usage
from inhouse.serving.engines.speed import Speedometer, complaint


def test_a_build_is_reported_once_a_launch_until_it_has_been_quick_enough(tmp_path):
    record = tmp_path / "speeds/one.json"

    def launch(*replies):
        meter = Speedometer(record, "The engine", 30)
        return [bool(meter.time(Usage(generated=tokens, decode_seconds=10))) for tokens in replies]

    assert (launch(3, 3), complaint(record)) == ([False, False], "")
    assert launch(20, 3, 20, 20) == [False, False, True, False]
    assert "at best written 2.0 tokens a second, where this hardware should give about 30" in complaint(record)
    assert launch(20, 20, 100) == launch(20, 20, 20) == [False] * 3
    assert complaint(record) == ""
    record.write_text("[")
    assert complaint(record) == ""
