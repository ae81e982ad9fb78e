"""Records as the release b6a3864 pickled them into a sandbox's saved state."""

from smolith import LocalPythonExecutor

# `pickle.dumps([order, point, colour], 0)` in that release's sandbox: a dataclass, a named tuple and an enum.
SAVED = (
    b"(lp0\nc_smolith_guest.records\nRecord\np1\n(VOrder\np2\nVd749793fb73ebb692620c0170784f0ab\np3\n(lp4\n(dp5\nVid\n"
    b"p6\nI1\nsVitems\np7\n(lp8\nVa\np9\nastp10\nRp11\nac_smolith_guest.records\nnamed_tuple\np12\n(VP\np13\n(lp14\n"
    b"Vx\np15\naVy\np16\naV94062e01a14ce206398b2ce697d5b3c3\np17\n(lp18\nI1\naI2\natp19\nRp20\nag1\n(VE\np21\n"
    b"V576f203c5a3ffb3b60d976e67dc3cb9e\np22\n(lp23\n(dp24\nVname\np25\nVA\np26\nsVvalue\np27\nI1\nstp28\nRp29\na."
)


def test_they_restore_with_their_fields():
    executor = LocalPythonExecutor()
    executor.send_variables({"saved": SAVED})
    source = (
        "import pickle\norder, point, colour = pickle.loads(saved)\n[order.items, dict(order), point.y, colour.name]"
    )
    assert executor(source).output == [["a"], {"id": 1, "items": ["a"]}, 2, "A"]
    executor.cleanup()
