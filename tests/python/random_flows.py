"""Seeded models that nest branches, loops and sizes that are data. Every value is a vector of small integers."""

import itertools
import random

import onnx

DEPTH = 3
CONSTANTS = """int64 none = {0}, int64 two = {2}, int64 three = {3}, int64 seven = {7}, bool yes = {1},
    int64[1] zero = {0}, int64[1] one = {1}, int64[1] back = {-1}, int64[1] most = {9}, int64[1] far = {-99}"""


def ports(names, kind="int64[?]"):
    return [f"{kind} {name}" for name in names]


class Scope:
    """One graph, which may read the vectors of those around it."""

    def __init__(self, choices, numbers, vectors, depth=0):
        self.choices, self.numbers, self.vectors, self.depth = choices, numbers, list(vectors), depth
        self.lines = []

    def names(self, count):
        return [f"v{next(self.numbers)}" for _ in range(count)]

    def add(self, call, results=1):
        names = self.names(results)
        self.lines.append(f"{', '.join(names)} = {call}")
        return names[0] if results == 1 else names

    def vector(self):
        return self.choices.choice(self.choices.choice([self.vectors, self.vectors[-3:]]))

    def total(self, modulus):
        return self.add(f"Mod({self.add(f'ReduceSum<keepdims = 0>({self.vector()})')}, {modulus})")

    def truth(self):
        if self.choices.random() < 0.3:
            return self.add(f"Less(three, {self.add(f'Size({self.vector()})')})")
        return self.add(f"Cast<to = 9>({self.total('three')})")

    def inner(self, vectors=()):
        return Scope(self.choices, self.numbers, [*self.vectors, *vectors], self.depth + 1)

    def fill(self, steps, results):
        """Adds some steps, and gives the names of so many results."""
        for _ in range(steps):
            plain = [self.shift, self.shift, self.join, self.drop, self.reverse, self.odd, self.largest]
            self.vectors += self.choices.choice(plain + [self.branch, self.loop, self.scan] * (DEPTH - self.depth))()
        return [self.add(f"Identity({self.vector()})") for _ in range(results)]

    def graph(self, inputs, outputs, constants=""):
        body = "\n".join(self.lines)
        return f"{self.names(1)[0]} ({', '.join(inputs)}) => ({', '.join(outputs)}) {constants} {{\n{body}\n}}"

    def shift(self, by=None):
        shifted = self.add(f"Add({self.vector()}, {by or self.total('seven')})")
        return [self.add(f"Mod({shifted}, seven)")]

    def join(self):
        return [self.add(f"Slice({self.add(f'Concat<axis = 0>({self.vector()}, {self.vector()})')}, zero, most)")]

    def drop(self):
        return [self.add(f"Slice({self.vector()}, one, most)")]

    def reverse(self):
        padded = self.add(f"Concat<axis = 0>({self.vector()}, one)")
        return [self.add(f"Slice({padded}, most, far, zero, back)")]

    def odd(self):
        x = self.vector()
        mask = self.add(f"Cast<to = 9>({self.add(f'Mod({x}, two)')})")
        return [self.add(f"Compress({x}, {mask})")]

    def largest(self):
        padded = self.add(f"Concat<axis = 0>({self.vector()}, one, zero, one)")
        count = self.add(f"Add({self.total('three')}, one)")
        return self.add(f"TopK({padded}, {count})", 2)[:1]

    def branch(self):
        arms = [self.inner(), self.inner()]
        first, second = (arm.graph([], ports(arm.fill(self.choices.randrange(3), 2))) for arm in arms)
        return self.add(f"If<then_branch = {first}, else_branch = {second}>({self.truth()})", 2)

    def loop(self):
        turn, going, *carried = self.names(4)
        body = self.inner(carried)
        body.vectors += body.shift(turn)
        results = body.fill(self.choices.randrange(3), 2)
        more = body.truth() if self.choices.random() < 0.5 else body.add(f"Identity({going})")
        outputs = [f"bool {more}", *ports(results), f"int64 {body.total('seven')}"]
        graph = body.graph([f"int64 {turn}", f"bool {going}", *ports(carried)], outputs)
        trips = self.choices.choice(["two", "three", self.total("three"), self.total("seven")])
        start = self.choices.choice(["yes", self.truth()])
        return self.add(f"Loop<body = {graph}>({trips}, {start}, {self.vector()}, {self.vector()})", 3)

    def scan(self):
        state, item = self.names(2)
        body = self.inner()
        body.vectors += body.shift(state) + body.shift(item)
        body.fill(self.choices.randrange(2), 0)
        graph = body.graph(ports([state, item], "int64"), ports([body.total("seven"), body.total("three")], "int64"))
        # onnxruntime refuses to scan nothing.
        items, way = self.add(f"Concat<axis = 0>({self.vector()}, one)"), self.choices.randrange(2)
        attributes = f"num_scan_inputs = 1, scan_input_directions = [{way}], body = {graph}"
        return self.add(f"Scan<{attributes}>({self.total('seven')}, {items})", 2)[1:]


def random_flow(seed, steps=4):
    """It takes two vectors of any lengths."""
    top = Scope(random.Random(seed), itertools.count(), ["a", "b"])
    text = top.graph(["int64[n] a", "int64[m] b"], ports(top.fill(steps, 4)), f"<{CONSTANTS}>")
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> {text}')
