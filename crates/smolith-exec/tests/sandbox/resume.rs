//! Checkpoints, restored in another process.

use std::collections::BTreeMap;

use bytes::Bytes;
use smolith_exec::Executor;

use crate::support::{Sandbox, file, peer, with_packages};

/// The newest version of every part, as a journal keeps them.
#[derive(Default)]
pub struct Saved(BTreeMap<String, Bytes>);

impl Saved {
    /// Returns how many bytes were new.
    pub async fn update(&mut self, sandbox: &mut Sandbox) -> usize {
        let changes = sandbox.checkpoint().await;
        let size = changes.iter().flat_map(|(_, data)| data).map(Bytes::len).sum();
        for (name, data) in changes {
            match data {
                Some(data) => self.0.insert(name, data),
                None => self.0.remove(&name),
            };
        }
        size
    }

    pub async fn restore(&self, sandbox: &mut Sandbox) -> Vec<String> {
        sandbox.session.restore(self.0.clone().into_iter().collect()).await.unwrap()
    }
}

const DEFINITIONS: &str = r#"
import abc, collections, dataclasses, enum, functools, re, typing, xml.etree.ElementTree
import json as j
from math import sqrt
T = typing.TypeVar("T")
def counter():
    n = 0
    def bump():
        nonlocal n
        n += 1
        return n
    return bump, lambda: n
bump, peek = counter()
@functools.lru_cache
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
class Shape(abc.ABC):
    @abc.abstractmethod
    def area(self): ...
    @classmethod
    def unit(cls): return cls(1)
@dataclasses.dataclass(frozen=True)
class Square(Shape):
    side: int
    tags: list = dataclasses.field(default_factory=list, hash=False)
    def area(self): return self.side ** 2 * scale
    @property
    def name(self): return super().__repr__()[:16]
class Cup(enum.Enum):
    SMALL = 1
    LARGE = 2
    def litres(self): return self.value / 2
class Point(typing.NamedTuple):
    x: int
    y: int = 0
class Row(typing.TypedDict):
    name: str
class Box(typing.Generic[T]):
    __slots__ = ("item",)
    def __init__(self, item): self.item = item
class Oops(ValueError): pass
scale, square, cup, point, box = 2, Square(3), Cup.LARGE, Point(1), Box({Square(2)})
shared = [1]
holder = {"list": shared, "tool": echo, "open": open, "groups": collections.defaultdict(lambda: 5), "re": re.compile("a")}
with open("log", "a") as log: log.write("once\n")
def broken(): return 1 / 0
bump()
"#;

const CHECKS: &str = r#"
scale = 10
shared.append(2)
assert (bump(), peek(), fib(20), sqrt(4), j.dumps(1)) == (2, 2, 6765, 2, "1")
assert isinstance(square, Square) and square.area() == 90 and Square.unit() == Square(1) and square.name
assert dataclasses.asdict(square) == {"side": 3, "tags": []} and Square(2) in box.item
assert cup is Cup.LARGE and Cup(1).litres() == 0.5 and point == Point(1, 0) and repr(point) == "Point(x=1, y=0)"
assert holder["list"] == [1, 2] and holder["tool"](4) == 4 and holder["groups"]["x"] == 5
assert holder["open"]("log").read() == "once\n" and log.closed and issubclass(Oops, ValueError)
assert xml.etree.ElementTree.fromstring("<a/>").tag == "a" and Row(name="a") == {"name": "a"} and Box[int]
"#;

async fn definitions_come_back(executor: Executor) {
    let (mut first, mut saved) = (Sandbox::start(&executor, &[]).await, Saved::default());
    first.value(DEFINITIONS).await;
    // The second round saves what was itself restored.
    for _ in 0..2 {
        saved.update(&mut first).await;
        first = Sandbox::start(&executor, &[]).await;
        assert_eq!(saved.restore(&mut first).await, [""; 0]);
    }
    assert_eq!(first.run(CHECKS).await.error, None);
    first.fails("broken()", "in broken\n    def broken(): return 1 / 0").await;
}

#[tokio::test]
async fn functions_classes_and_shared_objects_come_back() {
    definitions_come_back(Executor::local()).await;
    if let Some(conda) = peer("SMOLITH_TEST_CONDA") {
        definitions_come_back(Executor::local().python(conda.join("bin/python"))).await;
    }
}

#[tokio::test]
async fn what_cannot_come_back_is_named_and_spoils_nothing() {
    let (mut first, mut saved) = (Sandbox::local().await, Saved::default());
    first
        .value(
            "import sqlite3\na = [1]\ndb = sqlite3.connect(':memory:')\nmixed = [a, (n for n in a)]\nb = a",
        )
        .await;
    saved.update(&mut first).await;
    let mut second = Sandbox::local().await;
    assert_eq!(saved.restore(&mut second).await, ["db", "mixed"]);
    assert_eq!(second.value("a is b, b").await, "[true,[1]]");

    saved.0.insert("index".to_owned(), Bytes::from_static(b"damaged"));
    assert_eq!(saved.restore(&mut Sandbox::local().await).await, ["all variables"]);
}

#[tokio::test]
async fn files_are_as_they_were() {
    let (mut first, mut saved) = (Sandbox::local().await, Saved::default());
    first.give(vec![], vec![file("gone.txt", "x"), file("same.txt", "a")]).await;
    saved.update(&mut first).await;
    first.value("import os\nos.remove('gone.txt')\nos.makedirs('a/empty')\n_ = open('same.txt', 'w').write('b')\nos.chdir('a')").await;
    saved.update(&mut first).await;
    assert!(!saved.0.contains_key("file/gone.txt"));

    let mut second = Sandbox::local().await;
    second.give(vec![], vec![file("gone.txt", "x")]).await;
    assert_eq!(saved.restore(&mut second).await, [""; 0]);
    let seen = second.run("os.listdir(), sorted(os.listdir('..')), open('../same.txt').read()").await;
    assert_eq!(
        (seen.value.unwrap().to_string(), seen.files),
        (r#"[["empty"],["a","same.txt"],"b"]"#.into(), vec![])
    );
}

#[tokio::test]
async fn a_step_run_again_draws_the_same_numbers() {
    let Some(mut first) = with_packages(&Executor::local(), &["numpy"]).await else { return };
    let draw = "import random, numpy as np\n[random.random(), np.random.rand(), np.random.default_rng().random(), list({'a', 'b', 'c'})]";
    let (mut saved, mut draws) = (Saved::default(), Vec::new());
    for _ in 0..2 {
        saved.update(&mut first).await;
        draws.push(first.value(draw).await);
        let mut again = Sandbox::start(&Executor::local(), &["numpy"]).await;
        saved.restore(&mut again).await;
        assert_eq!(again.value(draw).await, draws[draws.len() - 1]);
    }
    let stranger = Sandbox::start(&Executor::local(), &["numpy"]).await.value(draw).await;
    assert!(draws[0] != draws[1] && draws[0][..12] != stranger[..12]);
}

#[tokio::test]
async fn a_checkpoint_holds_only_what_changed() {
    let Some(mut first) = with_packages(&Executor::local(), &["pandas"]).await else { return };
    let mut saved = Saved::default();
    first.value("import pandas as pd\nframe = pd.DataFrame({'a': range(500_000)})\n_ = open('big', 'wb').write(bytes(10**6))").await;
    assert!(saved.update(&mut first).await > 5_000_000);
    first.value("n = 1").await;
    assert!(saved.update(&mut first).await < 10_000);

    let mut second = Sandbox::start(&Executor::local(), &["pandas"]).await;
    saved.restore(&mut second).await;
    assert_eq!(second.value("frame.iloc[0, 0] = 5\nint(frame.a.head(3).sum()) + n").await, "9");
}

#[tokio::test]
async fn a_checkpoint_of_format_1_can_still_be_read() {
    let parts: BTreeMap<String, Vec<u8>> = serde_json::from_str(include_str!("checkpoint-1.json")).unwrap();
    let saved = Saved(parts.into_iter().map(|(name, data)| (name, data.into())).collect());
    let mut sandbox = Sandbox::local().await;
    assert_eq!(saved.restore(&mut sandbox).await, [""; 0]);
    assert_eq!(sandbox.value("a is b, math.floor(a[0]), open('note').read()").await, r#"[true,1,"hi"]"#);
}
