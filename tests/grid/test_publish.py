import shutil
from pathlib import Path

import pytest
from conftest import contents, make, plan_of

from crlmaze.analysis.data import load_results
from crlmaze.errors import InputError
from crlmaze.files import SHIPPED
from crlmaze.grid import reports
from crlmaze.grid.publish import publish

TOY = "{scenarios: tiny, strategies: l2, reduced: false, training: {network: 'small.py:Small'}}"
PUBLISHED = Path("results/published")

pytestmark = pytest.mark.usefixtures("working_copy")


def test_a_toy_run_is_published_only_as_a_study():
    with pytest.raises(InputError, match="reduced settings are not published"):
        publish(plan_of("config/smoke.yaml"), PUBLISHED)
    make(plan_of("config/smoke.yaml", given=TOY))
    plan = plan_of("config/smoke.yaml", given=TOY)
    with pytest.raises(
        InputError, match=r"departs from the default instances, .*updates, .*episodes"
    ):
        publish(plan, PUBLISHED)
    assert [publish(plan, PUBLISHED / "studies")[0] for _ in range(2)] == [1, 0]
    assert not list(PUBLISHED.rglob("*.pt")) and plan_of("config/smoke.yaml", given=TOY).published(
        plan.runs[0]
    )

    shutil.copytree(PUBLISHED / "studies/tiny/l2/seed0", PUBLISHED / "studies/tiny/l2/seed1")
    with pytest.warns(UserWarning, match="belongs in another folder"):
        assert len(load_results(PUBLISHED / "studies").runs) == 1
    with pytest.raises(InputError, match="no finished runs"):
        load_results("config")


def test_runs_at_the_default_settings_are_published_apart_from_another_protocols(cli):
    source = SHIPPED / PUBLISHED / "refresh250"
    shutil.copytree(source / "texture/sup", "results/runs/texture/sup")
    shutil.copytree(Path(__file__).parents[1] / "runs/format1/results/runs", PUBLISHED)
    assert cli("publish").endswith(f"runs added to {PUBLISHED}/refresh250\n")
    assert contents(PUBLISHED / "refresh250/texture/sup") == contents("results/runs/texture/sup")


def test_tables_replace_only_what_was_written_as_tables():
    out = Path("results")
    reports.write(out, {"tables/a.md": "a", "tables/b.md": "b", "tables/c.md": "c"}, "", True)
    for name in ("b", "d", "e"):
        (out / f"tables/{name}.md").write_text(f"my {name}")
    reports.write(out, {"tables/a.md": "A", "tables/b.md": "B", "tables/d.md": "D"}, "", True)
    texts = sorted(path.read_text() for path in out.glob("tables/*.md"))
    assert texts == ["A", "B", "D", "my b", "my d", "my e"]
