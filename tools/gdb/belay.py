"""belay-tasks: the task dump of a core file or a stopped process, in gdb.

It follows sched/diagnostics/facts.c and prints what belay_dump_tasks() does. It only reads memory, and
needs a library that was built with debugging information.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Iterator

import gdb

# A value that the debugging information lacks, since it is a macro's.
FOREVER = 2**63 - 1
SPILLED = 1 << 63

DEEPEST_MARGIN = 48
CAUSES = ["", "caller", "deadline", "failure", "winner", "parent exit", "shutdown", "hang-up"]
SCOPES = ["group", "timeout", "shield", "within"]


def constant(name: str) -> int:
    return int(gdb.parse_and_eval("BELAY__" + name))


def pointer(address: int, type_name: str) -> gdb.Value:
    return gdb.Value(address).cast(gdb.lookup_type(type_name).pointer())


def number(value: gdb.Value) -> int:
    """gdb converts some atomic values only by way of their plain type."""
    return int(value.cast(value.type.strip_typedefs().unqualified()))


def chain(first: gdb.Value, *link: str) -> Iterator[gdb.Value]:
    """The elements of a list. A core may have caught it in mid-change, so loops are cut."""
    seen: set[int] = set()
    while int(first) and int(first) not in seen:
        seen.add(int(first))
        yield first
        for member in link:
            first = first[member]


def containers(first: gdb.Value, struct: str, member: str) -> Iterator[gdb.Value]:
    """The structs that are in a list by their belay_link `member`."""
    offset = int(pointer(0, struct)[member].address)
    return (pointer(int(link) - offset, struct) for link in chain(first, "next"))


def string(value: gdb.Value) -> str:
    if not int(value):
        return "?"
    text = value.string("utf-8", "backslashreplace")
    return "".join(
        "".join(f"\\x{byte:02x}" for byte in c.encode()) if c < " " or "\x7f" <= c < "\xa0" else c
        for c in text
    )


def duration(ns: int) -> str:
    unit_ns, unit = (10**3, "us") if ns < 10**6 else (10**6, "ms") if ns < 10**9 else (10**9, "s")
    tenths = max(ns, 0) // (unit_ns // 10)
    return f"{tenths // 10}.{tenths % 10} {unit}"


def earlier(a_ns: int, b_ns: int) -> int:
    return min(a_ns, b_ns) if a_ns and b_ns else a_ns or b_ns


@dataclass
class Fact:
    """One line. Tasks are identical if the `text` and the `cancel` of all their facts are."""

    text: str
    inset: int = 2
    cancel: str = ""
    requested_ns: int = 0
    due_ns: int = 0
    subject: int = 0
    group: gdb.Value | None = None
    members: dict[tuple[tuple[str, str], ...], Fold] = field(default_factory=dict)

    def merge(self, twin: Fact) -> None:
        self.requested_ns = earlier(self.requested_ns, twin.requested_ns)
        self.due_ns = earlier(self.due_ns, twin.due_ns)
        self.subject = self.subject if self.subject == twin.subject else 0

    def cancel_text(self, now_ns: int) -> str:
        return f"cancelled {duration(now_ns - self.requested_ns)} ago by {self.cancel}"

    def line(self, now_ns: int) -> str:
        return "".join(
            [
                self.text,
                f" {self.subject:#x}" if self.subject else "",
                f", due in {duration(self.due_ns - now_ns)}" if self.due_ns else "",
                f", {self.cancel_text(now_ns)}" if self.cancel else "",
            ]
        )


@dataclass
class Fold:
    facts: list[Fact]
    count: int = 0


def due(alarm: gdb.Value) -> int:
    due_ns = number(alarm["due_ns"])
    return 0 if due_ns == FOREVER else due_ns


def site_text(site: gdb.Value) -> str:
    return f" at {string(site['file'])}:{int(site['line'])}: {string(site['text'])}"


class Reader:
    """Describes the tasks of one runtime."""

    def __init__(self, runtime: gdb.Value) -> None:
        self.workers = [runtime["workers"][i] for i in range(int(runtime["plan"]["workers"]))]
        # A core has no clock. The latest tick stands in for it.
        self.now_ns = max(number(worker["maintained_ns"]) for worker in self.workers)
        self.task_bytes = gdb.lookup_type("struct belay__tcb").sizeof
        self.known: dict[str, int] = {}
        self.tasks = 0

    def __getitem__(self, name: str) -> int:
        if name not in self.known:
            self.known[name] = constant(name)
        return self.known[name]

    def cancel(self, scope: gdb.Value, state: int) -> str:
        site = scope["origin"]["site"]
        code = ((state >> self["CODE_SHIFT"]) ^ 2**31) - 2**31
        text = CAUSES[state >> self["CAUSE_SHIFT"] & 0xFF] + (f" (code {code})" if code else "")
        if int(site):
            text += f" in {string(site['function']).removeprefix('belay__body_')}"
            text += f" after {string(site['file'])}:{int(site['line'])}"
        return text + (", dropped" if state & self["DROPPED"] else "")

    def scope_deadline(self, scope: gdb.Value, kind: str) -> int:
        if kind == "timeout":
            return due(pointer(int(scope), "struct belay__timeout")["alarm"])
        if kind == "group":
            address = number(pointer(int(scope), "struct belay__group")["extension"])
            limited = pointer(address, "struct belay__group_extension")
        elif kind == "within":
            address = number(pointer(int(scope), "struct belay__linked_scope")["source"])
            limited = pointer(address, "struct belay_scope")
        else:
            return 0
        return due(limited["timers"]["deadline"]) if address else 0

    def scope(self, scope: gdb.Value) -> Fact:
        state = number(scope["state"])
        fact = Fact(SCOPES[int(scope["kind"])])
        if fact.text == "within":
            if pointer(int(scope), "struct belay__linked_scope")["while_connected"]:
                fact.text = "while connected"
        elif fact.text == "group":
            fact.group = pointer(int(scope), "struct belay__group")
        if state & self["CANCELLED"]:
            fact.cancel = self.cancel(scope, state)
            fact.requested_ns = int(scope["origin"]["requested_ns"])
        else:
            fact.due_ns = self.scope_deadline(scope, fact.text)
        return fact

    def scopes(self, task: gdb.Value) -> Iterator[gdb.Value]:
        """Its own, innermost first."""
        for level in chain(task["scope"], "parent"):
            outermost = int(level["kind"]) == self["GROUP"]
            inside = task["scopes"] if outermost else level["children"]
            for scope in containers(inside, "struct belay__scope", "sibling"):
                if int(scope["kind"]) == self["GROUP"]:
                    yield scope
            if outermost:
                return
            yield level

    def first_frame(self, task: gdb.Value) -> gdb.Value:
        return pointer(int(task) + self.task_bytes, "belay__frame")

    def frames(self, task: gdb.Value) -> Iterator[gdb.Value]:
        frame = task["frame"]
        yield frame
        while int(frame) != int(self.first_frame(task)):
            frame = frame.cast(frame.type.pointer())[-1]
            yield frame

    def site(self, frame: gdb.Value) -> gdb.Value | None:
        low, near = int(frame["site"]), int(frame["type"]["step"])
        if low == self["NO_SITE"]:
            return None
        if low & 1:  # one more than its distance from the type
            return pointer(int(frame["type"]) + (low - 1 + 2**31) % 2**32 - 2**31, "belay_site")
        return pointer(near + (low - near + 2**31) % 2**32 - 2**31, "belay_site")

    def frame_facts(self, frame: gdb.Value, spills: Iterator[gdb.Value]) -> Iterator[Fact]:
        site = self.site(frame)
        marks = defers = int(frame["marks"])
        while marks & SPILLED:
            marks = int(next(spills)["marks"])
            defers |= marks
        for mark in reversed(range(self["FIRST_DEFER"], 63)):
            if site is not None and defers >> mark & 1:
                yield Fact("defer" + site_text(site["defers"][mark]))
        place = "" if site is None else site_text(site)
        yield Fact(f"frame {string(frame['type']['name'])}{place}", inset=1)

    def holds(self, extension: gdb.Value) -> Iterator[Fact]:
        for link in chain(extension["holds"]["first"], "next"):
            hold = pointer(int(link), "belay_hold")
            yield Fact(f"hold {string(hold['type']['name'])}", subject=int(hold["object"]))

    def wait(self, task: gdb.Value) -> Iterator[Fact]:
        state = int(task["state"])
        if state == self["SLEEPING"]:
            shift = int(self.workers[number(task["home"])]["wheel"]["tick_shift"])
            due_ns = int(task["timer"]["due_and_tag"]) >> self["TIMER_TAG_BITS"] << shift
            yield Fact("wait sleep", due_ns=due_ns if due_ns < FOREVER else 0)
        elif state == self["EXCLUDED"]:
            yield Fact("wait turn in a serial group")
        elif state == self["PARKED"] and int(task["awaiting"]) == self["AWAIT_WAIT"]:
            wait = task["extension"]["wait"]
            yield Fact(f"wait {string(wait['type']['name'])}", subject=int(wait["object"]))
        elif state == self["PARKED"]:
            yield Fact("wait join")

    def inner_facts(self, task: gdb.Value) -> Iterator[Fact]:
        extension = task["extension"]
        spills = chain(extension["spills"], "older") if int(extension) else iter(())
        scopes = list(self.scopes(task))[::-1]
        if int(extension):
            yield from self.holds(extension)
        yield from self.wait(task)
        for frame in self.frames(task):
            while scopes and int(scopes[-1]["frame"]) == int(frame):
                yield self.scope(scopes.pop())
            yield from self.frame_facts(frame, spills)
        yield from map(self.scope, reversed(scopes))

    def facts(self, task: gdb.Value) -> list[Fact]:
        """From the outside in."""
        state, name = int(task["state"]), string(self.first_frame(task)["type"]["name"])
        doing = "ready" if state < self["LISTS"] else "waiting"
        if state == self["RUNNING"]:
            doing = f"running on worker {number(task['home'])}"
        facts: list[Fact] = []
        try:
            facts.extend(self.inner_facts(task))
        except (gdb.MemoryError, RuntimeError, IndexError):
            facts.append(Fact("(the rest cannot be read)", inset=1))
        return [Fact(f"task {name}, {doing}", inset=0), *reversed(facts)]

    def members(self, group: gdb.Value) -> Iterator[gdb.Value]:
        if not int(group["handle"]["belay__references"]) % 2 ** self["REFERENCES_WORKER_SHIFT"]:
            return  # it has finished, and its shards may be gone
        shards, table = [group["first"]], number(group["shards"])
        slots = gdb.Value(table).cast(group["first"].type.pointer().pointer())
        shards += [slots[i] for i in range(len(self.workers)) if table and int(slots[i])]
        for shard in shards:
            for task in containers(shard["members"], "struct belay__tcb", "member"):
                if int(task["state"]) != self["BOOKMARK"]:
                    yield task

    def fold_in(self, entry: Fact, facts: list[Fact]) -> Fold:
        key = tuple((fact.text, fact.cancel) for fact in facts)
        fold = entry.members.setdefault(key, Fold(facts))
        for fact, twin in zip(fold.facts, facts):
            fact.merge(twin)
        fold.count += 1
        return fold

    def snapshot(self) -> list[Fact]:
        """The root groups."""
        top = Fact("")
        for worker in self.workers:
            root = self.fold_in(top, [self.scope(worker["root"]["scope"].address)])
            stops = [(worker["root"], root.facts[0])]
            while stops:
                group, entry = stops.pop()
                for task in self.members(group):
                    facts = self.facts(task)
                    pairs = zip(facts, self.fold_in(entry, facts).facts)
                    stops += [(fact.group, kept) for fact, kept in pairs if fact.group is not None]
                    self.tasks += 1
        return [root.facts[0] for root in top.members.values()]


def entries(group: Fact) -> Iterator[tuple[Fold, Fact]]:
    return ((fold, fact) for fold in group.members.values() for fact in fold.facts)


def lines(root: Fact, now_ns: int) -> Iterator[str]:
    if root.cancel and root.members:
        yield root.cancel_text(now_ns) + ":"
    path = [entries(root)]
    while path:
        for fold, fact in path[-1]:
            margin = 3 * (len(path) - 1)
            text = "  " * (min(margin, DEEPEST_MARGIN) + fact.inset)
            if not fact.inset:
                text += f"(depth {len(path)}) " if margin > DEEPEST_MARGIN else ""
                text += f"{fold.count} x " if fold.count > 1 else ""
            yield text + fact.line(now_ns)
            if fact.members:
                path.append(entries(fact))
                break
        else:
            path.pop()


def runtimes() -> list[gdb.Value]:
    """Those that have a worker among the threads."""
    found: dict[int, gdb.Value] = {}
    thread, frame = gdb.selected_thread(), gdb.selected_frame()
    try:
        for other in gdb.selected_inferior().threads():
            other.switch()
            worker = gdb.parse_and_eval("belay__this_worker")
            if int(worker):
                found[int(worker["runtime"])] = worker["runtime"]
    finally:
        thread.switch()
        frame.select()
    return list(found.values())


class TasksCommand(gdb.Command):
    """Print the tree of belay's tasks and scopes.
    Usage: belay-tasks [RUNTIME]
    RUNTIME is an expression that gives a belay_runtime *. Without it, each runtime is printed."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        try:
            gdb.lookup_type("struct belay__worker")
        except gdb.error:
            raise gdb.GdbError("belay lacks debugging information: build it as RelWithDebInfo")
        try:
            chosen = [gdb.parse_and_eval(argument)] if argument else runtimes()
        except gdb.error as error:
            raise gdb.GdbError(f"cannot find the runtime: {error}")
        if not chosen:
            raise gdb.GdbError("no thread is a worker of belay")
        for runtime in chosen:
            reader = Reader(pointer(int(runtime), "struct belay_runtime"))
            roots = reader.snapshot()
            print(f"tasks: {reader.tasks}")
            for root in roots:
                for line in lines(root, reader.now_ns):
                    print(line)


TasksCommand("belay-tasks", gdb.COMMAND_STACK, gdb.COMPLETE_EXPRESSION)
