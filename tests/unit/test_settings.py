import pytest

from orchestrator.core.text import cell, harmless
from orchestrator.errors import InputError
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings, load_settings
from orchestrator.options import Options


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(text="", encoding="utf-8", **variables):
        (tmp_path / "config.toml").write_bytes(text.encode(encoding))
        for name, value in variables.items():
            monkeypatch.setenv(f"HTCO_{name}", value)
        return load_settings(Home(tmp_path))

    return load


def test_variables_override_the_file(load):
    settings = load(
        "cap = 100\npoll_seconds = 5\n[defaults]\nretries = 2\n",
        CAP="50",
        WATCH_USERS="ann, bo",
        DEFAULTS__WEIGHT="3",
    )
    assert (settings.cap, settings.poll_seconds, settings.watch_users) == (50, 5, ("ann", "bo"))
    assert (settings.defaults.retries, settings.defaults.weight) == (2, 3)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_the_file_is_read_as_editors_save_it(load, encoding):
    assert load("# 上限\r\ncap = 7\r\n", encoding).cap == 7


@pytest.mark.parametrize(
    ("text", "variables", "message"),
    [
        ("poll_second = 3", {}, "no setting 'poll_second'. Did you mean poll_seconds"),
        ("", {"CAPP": "3"}, "no setting 'capp'. Did you mean cap"),
        ("[defaults]\nretry = 1", {}, "no setting 'defaults.retry'"),
        ("cap = 0", {}, "cap cannot have the value 0"),
        ("cap = 5\nreserve = 5", {}, "reserve must be less than cap"),
        ('listen = "19618"', {}, "HOST:PORT"),
        ("cap 5", {}, "not valid TOML"),
        ('[[hold_rules]]\ncause = "disk"', {}, "needs a code or a message"),
        ('[[hold_rules]]\ncause = "disk"\nmessage = "("', {}, "regular expression"),
        ('redis_url = "http://:secret@h"', {}, "redis_url cannot have the value:"),
    ],
)
def test_a_bad_setting_is_named(load, text, variables, message):
    with pytest.raises(InputError, match=message):
        load(text, **variables)


@pytest.mark.parametrize(
    ("limit", "expected"), [(None, (500, 10)), (100_000, (500, 10)), (120, (120, 2)), (20, (20, 0))]
)
def test_the_lower_of_the_two_caps_wins(limit, expected):
    assert Settings().cap_and_reserve(limit) == expected


def test_sizes_are_read_as_in_a_submit_file_and_survive_being_stored():
    options = Options().updated({"max_memory": "1.5 GB", "max_disk": "2G", "retry_on": "75, segv"})
    assert (options.max_memory, options.max_disk, options.retry_on) == (1536, 2 * 2**20, ("75", "SIGSEGV"))
    assert Options.model_validate(options.model_dump(mode="json")) == options
    with pytest.raises(InputError, match="max_memory cannot have the value 'lots'"):
        options.updated({"max_memory": "lots"})


def test_control_characters_are_spelt_out():
    assert harmless("a\x1b]0;x\x07\r\n\tb\u202e\x9b") == "a\\x1b]0;x\\x07\n\tb\\u202e\\x9b"


@pytest.mark.parametrize("text", ["=1+1", " =1", "+cmd", "-2+3", "@x", "\tx", "007", "12345678901234567890"])
def test_a_spreadsheet_gets_these_as_text(text):
    assert cell(text) == f"'{text}"


@pytest.mark.parametrize("text", ["", "plain", "-3.5", "42", "0.5", "a=b"])
def test_plain_cells_stay_as_they_are(text):
    assert cell(text) == text
