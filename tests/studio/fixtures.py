"""Writes `saved/plan-N.studio` for the present format. A released one is never written again."""

from pathlib import Path

from partwise._studio import actions
from partwise._studio.project import FORMAT_VERSION
from partwise._studio.tally import entries_of
from partwise._studio.work import Place, Stroke
from tests.studio.plans import write_plan
from tests.studio.running import served, until


def main():
    folder, page = Path("tests/studio/saved"), Place(1, 1)
    folder.mkdir(exist_ok=True)
    (path := folder / f"plan-{FORMAT_VERSION}.studio").unlink(missing_ok=True)
    with served(path, write_plan(folder / "plan.pdf")) as server:
        studio, project = server.studio, server.studio.project

        def act(action):
            made = list(studio.act(action))
            until(
                lambda: all(
                    page["versions"].get(n) == each.version
                    for page in studio.state(0)["pages"]
                    for n, each in project.work.syllabi.items()
                )
            )
            return made

        valve, example = act(actions.AddExample("valve", page, (166, 166, 234, 234)))
        act(actions.Erase(example, (Stroke(4, ((170, 220), (174, 220))),)))
        flag, _ = act(actions.AddExample("flag", page, (416, 416, 484, 484)))
        act(actions.EditClass(valve, threshold=0.6))
        act(actions.AddRegion(page, (1250, 100, 1450, 300), included=False, every_page=True))
        act(actions.AddMiss(valve, page, (200, 450)))
        entries = entries_of(project.work, page, project.searches[page])
        [turned] = [e for e in entries if e.class_id == flag and e.match.confidence > 0.5]
        act(actions.SetVerdict([actions.Target(page, turned)], "wrong"))
        # The absolute path is this machine's.
        project._db.execute("UPDATE items SET item = json_remove(item, '$.paths[1]')")
        # One model shows that those are read, and the others are large.
        last = "SELECT max(id) FROM models WHERE class = ?"
        project._db.execute(f"DELETE FROM models WHERE id != ({last})", [valve])
        project._db.execute("VACUUM")


if __name__ == "__main__":
    main()
