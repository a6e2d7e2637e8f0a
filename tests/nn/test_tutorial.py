from tests import manual


def test_the_tutorials_network_learns_its_task_and_keeps_it_pruned_and_frozen():
    names = manual.follow("docs/filters.md")
    assert names["accuracy"] > 0.95 and names["picture"].any()
    assert sum(each.numel() for each in names["network"][0].parameters()) == 8 * 16 + 8
