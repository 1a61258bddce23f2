import json
import re
from collections import Counter

from examples.daintree.demo import main
from models.daintree import table


def test_the_demo_shows_every_pattern_with_results_and_saves_its_data(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")
    main()
    printed = capsys.readouterr().out
    shown = re.findall(r"^(\w+)\(.*\n  (?:table|gsi\d) +\w*pk = .*\n  [A-Z]", printed, re.MULTILINE)
    assert sorted(shown) == sorted(pattern.name for pattern in table.patterns)
    assert len(shown) == 16
    assert "order o1 is at 37.49 of 37.49, paid" in printed
    assert "Deleting Carol cascades: of her 5 items, 0 are left." in printed
    assert 'A new basket for her: refused, this Basket\'s "customer"' in printed
    assert "The Time Machine, in science-fiction" in printed

    lines = (tmp_path / "build/daintree-items.jsonl").read_text(encoding="utf-8").splitlines()
    items = [json.loads(line)["Item"] for line in lines]
    assert Counter(item.get("entity_type", {"S": "guard"})["S"] for item in items) == {
        "category": 6,
        "product": 11,
        "customer": 2,
        "basket": 1,
        "basket_item": 2,
        "order": 3,
        "checkout": 3,
        "counter": 1,
        "order_line": 5,
        "payment": 2,
        "guard": 6,
    }
