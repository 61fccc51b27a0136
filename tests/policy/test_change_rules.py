import pytest

from metered_fetch.job.change_rules import ChangeRule
from metered_fetch.policy.change_rules import matches


@pytest.mark.parametrize(
    ("rule", "old", "new", "expected"),
    [
        ({"falls_by": "10%"}, "19.9", "17.91", True),
        ({"falls_by": "10%"}, "19.9", "17.92", False),
        ({"falls_by": "7%"}, "100", "93", True),
        ({"falls_by": "10%"}, "10", "20", False),
        ({"falls_by": "10%"}, "10", None, False),
        ({"falls_by": "0%"}, "-1", "-1.01", True),
        ({"falls_by": "50%", "rises_by": "5%"}, "0", "1", True),
        ({"to": True}, "false", "true", True),
        ({"to": 0}, "3", "0", True),
        ({"to": "sold"}, "sold", "open", False),
        ({"field": "name"}, "1", "2", False),
        ({"field": None, "change": "added"}, "1", "2", False),
    ],
)
def test_a_rule_matches_a_changed_value(rule, old, new, expected):
    rule = ChangeRule.model_validate({"field": "price", **rule})
    assert matches(rule, "changed", "price", old, new) is expected
