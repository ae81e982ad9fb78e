//! Generated programs, restored after each step, stand where they would if they had never stopped.

use smolith_exec::Executor;

use crate::resume::Saved;
use crate::support::Sandbox;

const START: &str = r#"
import collections, decimal, os, random
class Node:
    def __init__(self, item): self.items = [item]
    def add(self, item): self.items.append(item)
def held(value):
    """The list in a value."""
    while type(value) is not list:
        value = value["k"] if isinstance(value, dict) else value.items if type(value) is Node else value[0]
    return value
a, b, c, d = [], [], [], []
def act(): pass
"#;

/// Shows every variable and file, and which objects are one and the same. It leaves no variable behind.
const SHOW: &str = r#"
def __show__():
    numbers = {}
    def show(value):
        if isinstance(value, (int, str, decimal.Decimal)): return repr(value).replace(os.getcwd(), "")
        if id(value) in numbers: return numbers[id(value)]
        numbers[id(value)] = len(numbers)
        parts = value.values() if isinstance(value, dict) else [value.items] if type(value) is Node else value
        return [type(value).__name__, *map(show, parts)]
    files = [(name, os.lstat(name).st_mode, os.readlink(name) if os.path.islink(name) else open(name).read()) for name in sorted(os.listdir())]
    names = sorted(name for name in globals() if name[0] != "_")
    print(show([a, b, c, d]), names, files, os.environ.get("MARK"), decimal.getcontext().prec, hash(random.getstate()[1]))
__show__()
"#;

fn statement(rng: &mut fastrand::Rng) -> String {
    let [x, y] = [(); 2].map(|()| rng.char('a'..='d'));
    let (n, file) = (rng.u8(..), rng.char('p'..='r'));
    match rng.u8(..24) {
        0 | 1 => format!("{x} = [{n}]"),
        2 => format!("{x} = {y}"),
        3 => format!("{x} = {{'k': {y}}}"),
        4 => format!("{x} = ({y}, {n})"),
        5 => format!("{x} = Node({y})"),
        6 => format!("{x} = collections.OrderedDict(k={y})"),
        7..=9 => format!("held({x}).append({n})"),
        10 => format!("held({x}).append({y})"),
        11 => format!("del held({x})[1:]"),
        12 => format!("def act(): held({x}).append({n})"),
        13 => format!("def act(to=held({x})): to.append({y})"),
        14 | 15 => "act()".to_owned(),
        16 => format!("held(globals()[{x:?}]).append(random.randrange(99))"),
        17 => format!("open({file:?}, 'a').write('{n}')"),
        18 => format!("open({file:?}, 'a').close()\nos.chmod({file:?}, 0o60{})", n % 8),
        19 => format!(
            "os.remove({file:?}) if os.path.exists({file:?}) else os.path.lexists('l') or os.symlink({file:?}, 'l')"
        ),
        20 => format!("os.environ['MARK'] = '{n}'\nheld({x}).append(os.path.abspath({file:?}))"),
        21 => format!("decimal.getcontext().prec = {}\nheld({x}).append(decimal.Decimal(1) / 7)", n % 9 + 1),
        22 => format!("spare{} = {x}", n % 2),
        _ => format!("{x} = held({y})"),
    }
}

#[tokio::test]
async fn every_step_of_generated_programs_is_restored_exactly() {
    let count = std::env::var("SMOLITH_TEST_PROGRAMS").map_or(6, |count| count.parse().unwrap());
    for seed in 0..count {
        let mut rng = fastrand::Rng::with_seed(seed);
        let steps: Vec<String> = std::iter::once(format!("{START}random.seed({seed})"))
            .chain((0..12).map(|_| (0..rng.u8(1..3)).map(|_| statement(&mut rng) + "\n").collect()))
            .collect();
        // Looking at a sandbox would make it save everything, so the one that is saved is never looked at.
        let (mut unstopped, mut saving) = (Sandbox::local().await, Sandbox::local().await);
        let mut saved = Saved::default();
        for (at, step) in steps.iter().enumerate() {
            unstopped.value(step).await;
            saving.value(step).await;
            saved.update(&mut saving).await;
            let mut restored = Sandbox::start(&Executor::local(), &[]).await;
            assert_eq!(saved.restore(&mut restored).await, [""; 0]);
            let (found, expected) = (restored.run(SHOW).await, unstopped.run(SHOW).await);
            assert_eq!((&expected.error, &found.error), (&None, &None));
            assert_eq!(found.printed, expected.printed, "seed {seed}:\n{}", steps[1..=at].join("---\n"));
            if rng.u8(..5) == 0 {
                saving = restored;
            }
        }
    }
}
