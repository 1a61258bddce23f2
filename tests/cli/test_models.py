import json

import pytest

SOUND = "1 entity, 1 pattern, 0 errors, 0 warnings\n"


def configuration(*models):
    return "".join(f'[[tool.singletable.models]]\nmodel = "{model}"\n' for model in models)


@pytest.mark.parametrize("model", ["app/notes.py", "app/notes.py:table", "app.notes:table"])
def test_a_model_is_a_file_or_a_module(cli, write, model):
    write("app/notes.py")
    assert cli("check", model)[:2] == (0, f"{model}: {SOUND}")


def test_a_module_is_found_under_src(cli, write):
    write("src/app/notes.py")
    assert cli("check", "app.notes").code == 0


def test_a_file_in_a_package_runs_once_under_its_dotted_name(cli, write):
    write("src/app/__init__.py", "from app import notes")
    write("src/app/prefixes.py", "")
    write("src/app/notes.py", more="from . import prefixes\nprint(__name__)")
    assert cli("check", "src/app/notes.py") == (
        0,
        f"src/app/notes.py: {SOUND}",
        "app.notes\nNext: `singletable build src/app/notes.py`.\n",
    )


def test_what_a_model_prints_stays_out_of_the_result(cli, write):
    write("notes.py", more="print('hello')")
    assert cli("check", "notes.py", "--json") == (0, "[]\n", "hello\n")


@pytest.mark.parametrize("name", ["json.py", "my notes.py", "notes.v2.py", "[red].py"])
def test_a_file_of_any_name_can_be_checked(cli, write, name):
    write(name, more="import json\njson.dumps(1)")
    assert cli("check", name)[:2] == (0, f"{name}: {SOUND}")


def test_the_configured_models_are_found_from_a_folder_below(cli, write, monkeypatch):
    write("pyproject.toml", configuration("a.py", "b:table"))
    write("a.py")
    write("b.py")
    monkeypatch.chdir(write("docs/index.md", "").parent)
    code, out, _ = cli("check")
    assert (code, out.count(SOUND)) == (0, 2)


def test_services_with_modules_of_one_name_are_kept_apart(cli, write):
    write("pyproject.toml", configuration("one/app/model.py", "two/app/model.py"))
    for service in ("one", "two"):
        write(f"{service}/app/__init__.py", f"NAME = {service!r}")
        write(f"{service}/app/model.py", more="from . import NAME\ntable.name = NAME")
    assert [each["table"] for each in json.loads(cli("describe", "--json").out)] == ["one", "two"]


def test_several_tables_in_a_file_need_a_name(cli, write):
    write("notes.py", more="other = Table('other')")
    several = "error: notes.py has several tables. Name one of notes.py:table and notes.py:other.\n"
    assert cli("check", "notes.py") == (1, "", several)
    assert "0 entities" in cli("check", "notes.py:other").out
    assert 'no table called "third"' in cli("check", "notes.py:third").err


def test_without_a_model_the_call_is_wrong(cli):
    code, _, err = cli("check")
    assert (code, "singletable init" in err) == (2, True)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("absent.py", "the model absent.py does not exist"),
        ("data/notes.json", "the model data/notes.json is not a .py file"),
        ("empty.py", 'empty.py has no table. Declare one: table = Table("name")'),
        ("absent:table", "cannot import absent\n  ModuleNotFoundError: No module named 'absent'"),
    ],
)
def test_what_is_no_model_is_named(cli, write, model, message):
    write("empty.py", "")
    write("data/notes.json", "{}")
    assert cli("check", model) == (1, "", f"error: {message}\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("table.pattern('x', Nope)", "NameError: name 'Nope' is not defined"),
        ("def (:", "SyntaxError: invalid syntax"),
        ("import absent", "ModuleNotFoundError: No module named 'absent'"),
        ("raise SystemExit(0)", "SystemExit: 0"),
        (
            "import json; json.loads('')",
            "JSONDecodeError: Expecting value: line 1 column 1 (char 0)",
        ),
    ],
)
def test_a_failed_import_shows_the_users_line(cli, write, line, cause):
    write("notes.py", more=line)
    message = f"error: cannot import notes.py\n  notes.py:15: {cause}\n    {line}\n"
    assert cli("check", "notes.py") == (1, "", message)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.singletable", "pyproject.toml is not valid TOML: "),
        ("[tool]\ra = 1", "pyproject.toml is not valid TOML: "),
        ('[tool.singletable]\nmodels = "a.py"', "must give each model a table of its own"),
        ('[tool.singletable]\nmodel = "a.py"', 'has no setting "model"'),
        (configuration("a.py") + 'terrafrom = "x"', 'Did you mean "terraform"?'),
        (configuration("a.py") + "client = 1", "model 1: client must be a path in quotes, not 1"),
        (configuration("a.py") + 'legacy_index_keys = "no"', "must be true or false, not 'no'"),
        ("[[tool.singletable.models]]", "say which model it is"),
    ],
)
def test_a_wrong_configuration_is_explained(cli, write, text, message):
    write("pyproject.toml", text)
    code, _, err = cli("check")
    assert code == 1
    assert message in err


def test_files_saved_on_windows_load(cli, write):
    model = write("notes.py")
    write("notes.py", "\ufeff" + model.read_text().replace("\n", "\r\n"))
    write("pyproject.toml", "\ufeff" + configuration("notes.py").replace("\n", "\r\n"))
    assert cli("check")[:2] == (0, f"notes.py: {SOUND}")


def test_a_namesake_on_pythonpath_is_not_read_in_place_of_the_file(
    cli, write, tmp_path, monkeypatch
):
    for folder, name in (("elsewhere/shop_models", "wrong"), ("shop_models", "right")):
        write(f"{folder}/__init__.py", "")
        write(f"{folder}/model.py", f"from singletable import Table\ntable = Table('{name}')\n")
    monkeypatch.syspath_prepend(tmp_path / "elsewhere")
    assert "right" in cli("describe", "shop_models/model.py").out
