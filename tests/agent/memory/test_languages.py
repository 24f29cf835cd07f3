import pytest

from inhouse.agent.memory.recall import choose
from inhouse.agent.retrieval.terms import identifiers, terms
from inhouse.runtime.config.settings import Settings
from inhouse.runtime.knowledge import notes
from inhouse.runtime.knowledge.embedding import _in_this_process
from tests.serving.conftest import embedder_folder, supplies

__all__ = ["embedder_folder", "supplies"]
FLOOR = Settings().recall_floor
LANGUAGES = {
    "Chinese": ("数据库连接超时时重试三次", "每周二发布新版本", "连接超时"),
    "one character": ("写入之前要先加锁", "每周二发布新版本", "锁"),
    "Japanese": ("データベースの接続は三回まで再試行する", "リリースは毎週火曜日です", "ﾃﾞｰﾀﾍﾞｰｽに接続"),
    "Thai": ("ลองเชื่อมต่อฐานข้อมูลใหม่สามครั้ง", "ออกรุ่นใหม่ทุกวันอังคาร", "ฐานข้อมูล"),
    "Korean": ("데이터베이스는 세 번 다시 연결합니다", "배포는 매주 화요일입니다", "데이터베이스에 연결"),
    "Hindi": ("किताब मेज़ पर रखी है", "कातिब कल आएगा", "किताब"),
    "Russian": ("Сервер называется зефир", "Релизы выходят по вторникам", "ЗЕФИР"),
}


@pytest.mark.parametrize(("wanted", "other", "query"), LANGUAGES.values(), ids=LANGUAGES)
def test_a_note_is_found_by_a_part_of_it_and_no_other_is(open_memory, embedder_folder, wanted, other, query):
    memory = open_memory(embedder=_in_this_process(embedder_folder))
    for text in (wanted, other, "Releases are cut on Thursdays."):
        memory.add(memory.draft(text, "fact", "user"))
    assert [held.note.text for held in notes.search(memory, query, 5, FLOOR)] == [wanted]
    assert [held.note.text for held in choose(memory.search(query, 5), 1000, FLOOR).shown] == [wanted]
    assert memory.scopes["project"].files.index.backlog() == 0


@pytest.mark.parametrize(
    ("written", "typed"),
    [("re\u0301sume\u0301s", "resumes"), ("Søren Łódź", "soren lodz"), ("كَتَبَ", "كتب"), ("ÉCOLE", "école")],
)
def test_optional_marks_make_no_difference(written, typed):
    assert terms(written) == terms(typed)


def test_a_name_from_code_is_found_inside_a_sentence_without_spaces():
    assert identifiers("请调用parse_url函数") == {"parse_url"}
    assert "parse_url" in terms("请调用parse_url函数")
